package rollout

import (
	"slices"

	"github.com/epoq-broker/epoq/templates/record"
)

// A Part is an instance's place in its service's latest rollout.
type Part struct {
	RolloutID string `json:"id"`
	// State is the rollout's Outcome.
	State string `json:"state"`
	// Place is "waiting", "in flight", "failed" or "left behind".
	Place  string `json:"place"`
	Canary bool   `json:"canary,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// PartOf returns nil for an instance that the rollout has moved, or does not concern.
func (r Status) PartOf(id string) *Part {
	for place, steps := range map[string][]record.RolloutStep{"in flight": r.InFlight, "failed": r.Failed, "left behind": r.LeftBehind} {
		if n := slices.IndexFunc(steps, func(step record.RolloutStep) bool { return step.InstanceID == id }); n >= 0 {
			return &Part{r.ID, r.Outcome(), place, steps[n].Canary, steps[n].Reason}
		}
	}
	if r.Ended.IsZero() && slices.Contains(r.Waiting, id) {
		return &Part{RolloutID: r.ID, State: r.Outcome(), Place: "waiting"}
	}
	return nil
}

// String says it in a sentence.
func (p Part) String() string {
	as := ""
	if p.Canary {
		as = " as a canary"
	}
	switch p.Place {
	case "waiting":
		return "It waits for its turn."
	case "in flight":
		return "It is in flight" + as + "."
	case "failed":
		return "It failed" + as + "."
	}
	return "It was left behind: " + p.Reason + "."
}
