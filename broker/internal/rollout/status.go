package rollout

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/templates/record"
)

// List returns the latest rollout of each service. Records that cannot be
// read are named in the error, so use the result in any case.
func (c Controller) List(ctx context.Context) ([]status.Rollout, error) {
	v, err := c.Fleet.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	return Statuses(v)
}

// Statuses is List on a view. It lists the fleet only while a rollout has not ended, or may refuse a version.
func Statuses(v fleet.View) ([]status.Rollout, error) {
	records, unreadable := v.Reader.Rollouts(v.Templates)
	var list lifecycle.List
	if slices.ContainsFunc(records, func(r *record.Rollout) bool { return r.Ended.IsZero() || lifecycle.MayRefuseVersions(*r) }) {
		var err error
		if list, err = v.List(); err != nil {
			return nil, errors.Join(err, unreadable)
		}
	}
	statuses := make([]status.Rollout, len(records))
	for n, r := range records {
		p := observeIn(v, *r, list)
		statuses[n] = statusOf(v, p)
		statuses[n].RefusedVersions = refusedOnOffer(v, p.Rollout, list)
	}
	return statuses, unreadable
}

// refusedOnOffer returns the versions in the catalog that tenants may not upgrade to.
func refusedOnOffer(v fleet.View, r record.Rollout, list lifecycle.List) []string {
	svc := v.ServiceNamed(r.Service)
	if svc == nil {
		return nil
	}
	offered := slices.Collect(maps.Values(svc.Target().Versions))
	return slices.DeleteFunc(lifecycle.RefusedVersions(r, list.Instances, v.Now), func(version string) bool { return !slices.Contains(offered, version) })
}

func statusOf(v fleet.View, p *progress) status.Rollout {
	s := status.Rollout{
		Service: p.Service, ID: p.ID.String(), Redeploy: p.Redeploy, Recreate: p.Recreate, Automatic: p.Automatic, Together: p.Together,
		Version: strings.Join(slices.Compact(slices.Sorted(maps.Values(p.Target.Versions))), ", "),
		State:   p.State, Started: p.Started, Ended: p.Ended, Scope: p.Scope, Policy: p.Policy,
		InFlight:   append([]record.RolloutStep{}, p.InFlight...),
		Failed:     append([]record.RolloutStep{}, p.Failed...),
		LeftBehind: []record.RolloutStep{},
		Waiting:    make([]string, len(p.Waiting)),
	}
	s.Reason, s.Until = p.WhyWaiting(v.ServiceNamed(p.Service), v.Now)
	s.Reason = cmp.Or(p.Reason, s.Reason)
	idle := s.Reason == "" && p.State == record.RolloutRunning && len(p.InFlight) == 0
	if idle && slices.ContainsFunc(p.Waiting, func(w *waiter) bool {
		run, _ := v.ActiveRun(w.InstanceID) // doctor reports runs that cannot be read
		return run != nil
	}) {
		s.Reason = "an instance that waits is busy with an extension's run"
	}
	for _, reason := range slices.Sorted(maps.Keys(p.LeftBehind)) {
		for _, id := range slices.Sorted(slices.Values(p.LeftBehind[reason])) {
			s.LeftBehind = append(s.LeftBehind, record.RolloutStep{InstanceID: id, Reason: reason})
		}
	}
	for n, w := range p.Waiting {
		s.Waiting[n] = w.InstanceID
	}
	slices.Sort(s.Waiting)
	c := status.RolloutCounts{InFlight: len(s.InFlight), Waiting: len(s.Waiting), Failed: len(s.Failed), LeftBehind: len(s.LeftBehind), Skipped: p.Deleted}
	others := c.InFlight + c.Waiting + c.Failed + c.LeftBehind + c.Skipped
	c.Total = max(p.Total, others) // an instance that is brought back joins late
	c.Done = c.Total - others
	s.Counts = c
	return s
}
