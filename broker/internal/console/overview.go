package console

import (
	"net/http"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/assess"
	"github.com/epoq-broker/epoq/broker/internal/status"
)

// shown is how many of one kind a page lists where it has no paging.
const shown = 8

type overview struct {
	status.Overview
	Findings []status.Finding `json:"findings"`

	fleet *Fleet
}

func overviewOf(fleet *Fleet, _ *http.Request) (overview, error) {
	return overview{fleet.Overview(), append([]status.Finding{}, fleet.Findings()...), fleet}, nil
}

// Failures returns the latest ones.
func (o overview) Failures() []*status.Instance {
	failed := status.Filter{State: "failed"}.Select(o.fleet.Instances)
	slices.SortStableFunc(failed, func(a, b *status.Instance) int { return b.Since.Compare(a.Since) })
	return failed[:min(len(failed), shown)]
}

// Others returns the findings that the list of failed instances does not stand for.
func (o overview) Others() (others excerpt[status.Finding]) {
	failed := map[[2]string]bool{}
	for _, i := range (status.Filter{State: "failed"}).Select(o.fleet.Instances) {
		failed[[2]string{i.InstanceID, i.Deployment}] = true
		failed[[2]string{string(assess.BrokenFile), status.CannotRead(i.Description)}] = true
		failed[[2]string{string(assess.Restore), status.Vanished(i.Description)}] = true
	}
	findings := slices.DeleteFunc(slices.Clone(o.Findings), func(f status.Finding) bool {
		return failed[[2]string{string(f.Kind), f.Problem}] || (f.Kind == assess.Stuck || f.Kind == assess.Superseded) && failed[[2]string{f.InstanceID, f.Deployment}]
	})
	// Each kind's first comes before any kind's second, or a thousand late backups would hide one drift.
	seen := map[assess.Kind]int{}
	places := make(map[status.Finding]int, len(findings))
	for _, f := range findings {
		places[f] = seen[f.Kind]
		seen[f.Kind]++
	}
	slices.SortStableFunc(findings, func(a, b status.Finding) int { return places[a] - places[b] })
	return excerptOf(findings)
}

func (o overview) Campaigns() []campaign {
	return slices.DeleteFunc(campaignsOf(o.fleet.Rollouts()), func(c campaign) bool { return !c.needsWatching() })
}

func (o overview) Held() excerpt[*status.Instance] {
	return excerptOf(status.Filter{State: "held"}.Select(o.fleet.Instances))
}

// Subject returns the instance that a finding is about, or nil.
func (o overview) Subject(f status.Finding) *status.Instance {
	if n := slices.IndexFunc(o.fleet.Instances, func(i *status.Instance) bool { return i.InstanceID == f.InstanceID }); n >= 0 && f.InstanceID != "" {
		return o.fleet.Instances[n]
	}
	return nil
}

// Bar draws a version's instances to the scale of the version with the most.
func (o overview) Bar(v *status.Version) []segment {
	most := slices.MaxFunc(o.Versions, func(a, b *status.Version) int { return a.Total - b.Total }).Total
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
