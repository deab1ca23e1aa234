package status

import (
	"time"

	"github.com/epoq-broker/epoq/templates"
)

// A Rollout is how far a service's latest rollout has come. It has no list of
// the instances that wait, so its size does not grow with the fleet.
type Rollout struct {
	Service  string `json:"service"`
	ID       string `json:"id"`
	Version  string `json:"version,omitempty"`
	Redeploy bool   `json:"redeploy"`

	State templates.RolloutState `json:"state"`
	// Reason says why it starts nothing, and Until for how long.
	Reason  string    `json:"reason,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`

	Scope  templates.RolloutScope  `json:"scope,omitzero"`
	Policy templates.RolloutPolicy `json:"policy"`
	Counts RolloutCounts           `json:"counts"`

	InFlight   []RolloutStep `json:"in_flight"`
	Failed     []RolloutStep `json:"failed"`
	LeftBehind []RolloutStep `json:"left_behind"`
}

// RolloutCounts are a rollout's instances. The others add up to Total.
type RolloutCounts struct {
	Total      int `json:"total"`
	Done       int `json:"done"`
	InFlight   int `json:"in_flight"`
	Waiting    int `json:"waiting"`
	Failed     int `json:"failed"`
	LeftBehind int `json:"left_behind"`
	Skipped    int `json:"skipped"` // deleted before their turn
}

// A RolloutStep is one instance's part in a rollout.
type RolloutStep struct {
	InstanceID string `json:"instance_id"`
	Name       string `json:"name"`
	Canary     bool   `json:"canary,omitempty"`
	// Reason is why it failed or was left behind, or the stage of one in flight.
	Reason string `json:"reason,omitempty"`
}
