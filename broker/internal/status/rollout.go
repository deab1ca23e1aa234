package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
)

// A Rollout says how far a service's latest rollout has come. It quotes no parameter's value.
type Rollout struct {
	Service string `json:"service"`
	ID      string `json:"id"`
	// Version is the target. It lists several when plans have their own, and is empty for a redeploy.
	Version   string `json:"version,omitempty"`
	Redeploy  bool   `json:"redeploy"`
	Recreate  bool   `json:"recreate,omitempty"`
	Automatic bool   `json:"automatic"`
	// Together names the services whose rollouts were started as one, this one's included.
	Together []string `json:"together,omitempty"`

	State record.RolloutState `json:"state"`
	// Reason says why a rollout is stopped, or why a running one starts nothing, and Until for how long.
	Reason  string    `json:"reason,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`

	// RefusedVersions are those in the catalog that tenants may not upgrade to, since a canary failed.
	RefusedVersions []string `json:"refused_versions,omitempty"`

	Scope  record.RolloutScope  `json:"scope,omitzero"`
	Policy record.RolloutPolicy `json:"policy"`
	Counts RolloutCounts        `json:"counts"`

	InFlight   []record.RolloutStep `json:"in_flight"`
	Failed     []record.RolloutStep `json:"failed"`
	LeftBehind []record.RolloutStep `json:"left_behind"`
	Waiting    []string             `json:"waiting,omitzero"`
}

// StartedWith reports whether two rollouts are the same, or were started as one.
func (r Rollout) StartedWith(other Rollout) bool {
	return r.Started.Equal(other.Started) && (r.Service == other.Service || slices.Contains(r.Together, other.Service))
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

// Plus returns the counts of two rollouts together.
func (c RolloutCounts) Plus(d RolloutCounts) RolloutCounts {
	return RolloutCounts{c.Total + d.Total, c.Done + d.Done, c.InFlight + d.InFlight, c.Waiting + d.Waiting, c.Failed + d.Failed, c.LeftBehind + d.LeftBehind, c.Skipped + d.Skipped}
}

// A NamedRollout is a Rollout for the console. Its steps have their instances'
// names, and it has no Waiting, so that its size does not grow with the fleet.
type NamedRollout struct {
	Rollout
	InFlight   []RolloutStep `json:"in_flight"`
	Failed     []RolloutStep `json:"failed"`
	LeftBehind []RolloutStep `json:"left_behind"`
}

// A RolloutStep is one instance's part in a rollout.
type RolloutStep struct {
	InstanceID string `json:"instance_id"`
	Name       string `json:"name"`
	Canary     bool   `json:"canary,omitempty"`
	// Reason is why it failed or was left behind, or the stage of one in flight.
	Reason string `json:"reason,omitempty"`
	// Hold is nil unless the instance is held now.
	Hold *record.Hold `json:"hold,omitempty"`
	// StillFailed says that the instance's latest operation has failed.
	StillFailed bool `json:"-"`
}

// Named returns r with the names in lines, which are by instance id.
func (r Rollout) Named(lines map[string]*Instance) NamedRollout {
	named := func(steps []record.RolloutStep) []RolloutStep {
		list := make([]RolloutStep, len(steps))
		for n, step := range steps {
			line := cmp.Or(lines[step.InstanceID], &Instance{})
			list[n] = RolloutStep{InstanceID: step.InstanceID, Name: line.Name, Canary: step.Canary, Reason: cmp.Or(step.Reason, line.Description), Hold: line.Hold, StillFailed: line.Failed()}
		}
		return list
	}
	r.Waiting = nil
	return NamedRollout{r, named(r.InFlight), named(r.Failed), named(r.LeftBehind)}
}
