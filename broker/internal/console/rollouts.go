package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/doctor"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/templates/record"
)

// A namedRollout has its instances' names, and no Waiting, so that its size does not grow with the fleet.
type namedRollout struct {
	rollout.Status
	InFlight   []namedStep `json:"in_flight"`
	Failed     []namedStep `json:"failed"`
	LeftBehind []namedStep `json:"left_behind"`
}

// A namedStep is one instance's part in a rollout.
type namedStep struct {
	InstanceID string `json:"instance_id"`
	Name       string `json:"name"`
	Canary     bool   `json:"canary,omitempty"`
	// Reason is why it failed or was left behind, or the stage of one in flight.
	Reason string `json:"reason,omitempty"`
	// Hold is nil unless the instance is held now.
	Hold *record.Hold `json:"hold,omitempty"`
	// stillFailed says that the instance's latest operation has failed.
	stillFailed bool
}

// rollouts are the latest of each service.
type rollouts []namedRollout

func (all rollouts) busy() bool {
	return slices.ContainsFunc(all, func(r namedRollout) bool { return r.State == record.RolloutRunning || len(r.InFlight) > 0 })
}

func namedRollouts(c *doctor.Census) rollouts {
	lines := make(map[string]*describe.Instance, len(c.Instances))
	for _, line := range c.Instances {
		lines[line.InstanceID] = line
	}
	named := func(steps []record.RolloutStep) []namedStep {
		list := make([]namedStep, len(steps))
		for n, step := range steps {
			line := cmp.Or(lines[step.InstanceID], &describe.Instance{})
			list[n] = namedStep{InstanceID: step.InstanceID, Name: line.Name, Canary: step.Canary, Reason: cmp.Or(step.Reason, line.Description), Hold: line.Hold, stillFailed: line.Failed()}
		}
		return list
	}
	all := rollouts{}
	for _, r := range c.Rollouts() {
		r.Waiting = nil
		all = append(all, namedRollout{r, named(r.InFlight), named(r.Failed), named(r.LeftBehind)})
	}
	return all
}

// A campaign is the rollouts that one command has started: mostly, one.
type campaign struct {
	Rollouts []namedRollout
	Counts   rollout.Counts
}

func campaignsOf(all rollouts) (campaigns []campaign) {
	for _, r := range all {
		n := slices.IndexFunc(campaigns, func(c campaign) bool { return c.Rollouts[0].StartedWith(r.Status) })
		if n < 0 {
			n, campaigns = len(campaigns), append(campaigns, campaign{})
		}
		campaigns[n] = campaign{append(campaigns[n].Rollouts, r), campaigns[n].Counts.Plus(r.Counts)}
	}
	return campaigns
}

func (c campaign) Several() bool { return len(c.Rollouts) > 1 }

func (c campaign) Services() string {
	var names []string
	for _, r := range c.Rollouts {
		names = append(names, r.Service)
	}
	return strings.Join(names, ", ")
}

// needsWatching reports whether any of it has not ended, or has left an instance failed.
func (c campaign) needsWatching() bool {
	return slices.ContainsFunc(c.Rollouts, func(r namedRollout) bool {
		return r.Ended.IsZero() || slices.ContainsFunc(r.Failed, func(step namedStep) bool { return step.stillFailed })
	})
}
