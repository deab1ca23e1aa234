package console

import (
	"net/http"
	"slices"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/doctor"
)

// shown is how many of one kind a page lists where it has no paging.
const shown = 8

type overview struct {
	tally
	Findings []doctor.Finding `json:"findings"`

	fleet *reading
}

func overviewOf(fleet *reading, _ *http.Request) (overview, error) {
	return overview{fleet.tally(), append([]doctor.Finding{}, fleet.findings()...), fleet}, nil
}

// those returns the instances that pass a test, in a list of their own.
func (o overview) those(test func(*describe.Instance) bool) []*describe.Instance {
	return slices.DeleteFunc(slices.Clone(o.fleet.Instances), func(i *describe.Instance) bool { return !test(i) })
}

func (o overview) busy() bool { return o.InProgress > 0 || o.fleet.rollouts().busy() }

// Failures returns the latest ones.
func (o overview) Failures() []*describe.Instance {
	failed := o.those((*describe.Instance).Failed)
	slices.SortStableFunc(failed, func(a, b *describe.Instance) int { return b.Since.Compare(a.Since) })
	return failed[:min(len(failed), shown)]
}

// Others returns the findings that the list of failed instances does not stand for.
func (o overview) Others() excerpt[doctor.Finding] {
	type about struct {
		instanceID, deployment string
		kind                   assess.Kind
	}
	// They are counted, since a broken record may have no id, like the files of no instance whose findings come later.
	listed := map[about]int{}
	for _, i := range o.those((*describe.Instance).Failed) {
		kinds := []assess.Kind{assess.Stuck, assess.Superseded}
		if i.State == describe.Unreadable {
			kinds = []assess.Kind{assess.BrokenFile, assess.Restore}
		}
		for _, kind := range kinds {
			listed[about{i.InstanceID, i.Deployment, kind}]++
		}
	}
	// Each kind's first comes before any kind's second, or a thousand late backups would hide one drift.
	// Among those, the grave come first.
	var rounds [][]doctor.Finding
	seen := map[assess.Kind]int{}
	for _, f := range o.Findings {
		if subject := (about{f.InstanceID, f.Deployment, f.Kind}); listed[subject] > 0 {
			listed[subject]--
			continue
		}
		round := seen[f.Kind]
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		if isGrave(f.Kind) {
			rounds[round] = slices.Insert(rounds[round], 0, f)
		} else {
			rounds[round] = append(rounds[round], f)
		}
		seen[f.Kind]++
	}
	return excerptOf(slices.Concat(rounds...))
}

func (o overview) Campaigns() []campaign {
	return slices.DeleteFunc(campaignsOf(o.fleet.rollouts()), func(c campaign) bool { return !c.needsWatching() })
}

func (o overview) Held() excerpt[*describe.Instance] {
	return excerptOf(o.those(func(i *describe.Instance) bool { return i.Hold != nil }))
}

// Subject returns the instance that a finding is about, or nil.
func (o overview) Subject(f doctor.Finding) *describe.Instance { return o.fleet.Line(f.InstanceID) }

// Bar draws a version's instances to the scale of the version with the most.
func (o overview) Bar(v *version) []segment {
	most := slices.MaxFunc(o.Versions, func(a, b *version) int { return a.Total - b.Total }).Total
	rest := "good"
	if v.Outdated > 0 {
		rest = "old"
	} else if v.OutdatedUnknown > 0 {
		rest = "idle"
	}
	return bar(most, segment{Tone: "bad", count: v.Failed}, segment{Tone: "busy", count: v.InProgress}, segment{Tone: rest, count: v.Ready})
}

// An excerpt is the start of a list that may be as long as the fleet.
type excerpt[T any] struct {
	First []T
	More  int
}

func excerptOf[T any](list []T) excerpt[T] {
	n := min(len(list), shown)
	return excerpt[T]{list[:n], len(list) - n}
}
