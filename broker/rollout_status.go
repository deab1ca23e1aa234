package broker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/internal/status"
	"github.com/epoq-broker/epoq/templates"
)

// A RolloutStatus says how far a service's latest rollout has come. It quotes no parameter's value.
type RolloutStatus struct {
	Service string `json:"service"`
	ID      string `json:"id"`
	// Version is the target. It lists several when plans have their own, and is empty for a redeploy.
	Version   string `json:"version,omitempty"`
	Redeploy  bool   `json:"redeploy"`
	Automatic bool   `json:"automatic"`

	State templates.RolloutState `json:"state"`
	// Reason says why a rollout is stopped, or why a running one starts nothing, and Until for how long.
	Reason  string    `json:"reason,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`

	Scope  templates.RolloutScope  `json:"scope,omitzero"`
	Policy templates.RolloutPolicy `json:"policy"`
	Counts RolloutCounts           `json:"counts"`

	InFlight   []templates.RolloutStep `json:"in_flight"`
	Failed     []templates.RolloutStep `json:"failed"`
	LeftBehind []templates.RolloutStep `json:"left_behind"`
	Waiting    []string                `json:"waiting"`
}

// RolloutCounts are a rollout's instances. The others add up to Total.
type RolloutCounts = status.RolloutCounts

// Rollouts returns the latest rollout of each service. Records that cannot be
// read are named in the error, so use the result in any case.
func (b *Broker) Rollouts(ctx context.Context) ([]RolloutStatus, error) {
	v, err := b.fresh(ctx)
	if err != nil {
		return nil, err
	}
	return b.rolloutStatuses(v)
}

// rolloutStatuses is Rollouts on a view. It lists the fleet only while a rollout has not ended.
func (b *Broker) rolloutStatuses(v view) ([]RolloutStatus, error) {
	records, unreadable := b.reader.Rollouts(v.templates)
	var fleet []lifecycle.Instance
	if slices.ContainsFunc(records, func(r *templates.Rollout) bool { return r.Ended.IsZero() }) {
		var err error
		if fleet, err = b.fleet(v); err != nil {
			return nil, errors.Join(err, unreadable)
		}
	}
	statuses := make([]RolloutStatus, len(records))
	for n, r := range records {
		statuses[n] = b.rolloutStatus(v, b.observeRollout(v, *r, fleet))
	}
	return statuses, unreadable
}

func (b *Broker) rolloutStatus(v view, p *rollout.Progress) RolloutStatus {
	s := RolloutStatus{
		Service: p.Service, ID: p.ID.String(), Redeploy: p.Redeploy, Automatic: p.Automatic,
		Version: strings.Join(slices.Compact(slices.Sorted(maps.Values(p.Target.Versions))), ", "),
		State:   p.State, Started: p.Started, Ended: p.Ended, Scope: p.Scope, Policy: p.Policy,
		InFlight:   append([]templates.RolloutStep{}, p.InFlight...),
		Failed:     append([]templates.RolloutStep{}, p.Failed...),
		LeftBehind: []templates.RolloutStep{},
		Waiting:    make([]string, len(p.Waiting)),
	}
	s.Reason, s.Until = p.Hold(b.serviceNamed(v, p.Service), v.now)
	s.Reason = cmp.Or(p.Reason, s.Reason)
	if s.Reason == "" && p.State == templates.RolloutRunning && len(p.InFlight) == 0 && slices.ContainsFunc(p.Waiting, func(i *lifecycle.Instance) bool {
		runs, err := b.reader.Runs(v.templates, i.Record.InstanceID)
		if err != nil {
			return false
		}
		_, active := activeRun(v, runs)
		return active
	}) {
		s.Reason = "an instance that waits is busy with an extension's run"
	}
	for _, reason := range slices.Sorted(maps.Keys(p.LeftBehind)) {
		for _, id := range slices.Sorted(slices.Values(p.LeftBehind[reason])) {
			s.LeftBehind = append(s.LeftBehind, templates.RolloutStep{InstanceID: id, Reason: reason})
		}
	}
	for n, i := range p.Waiting {
		s.Waiting[n] = i.Record.InstanceID
	}
	slices.Sort(s.Waiting)
	c := RolloutCounts{InFlight: len(s.InFlight), Waiting: len(s.Waiting), Failed: len(s.Failed), LeftBehind: len(s.LeftBehind), Skipped: p.Deleted}
	others := c.InFlight + c.Waiting + c.Failed + c.LeftBehind + c.Skipped
	c.Total = max(p.Total, others) // an instance that is brought back joins late
	c.Done = c.Total - others
	s.Counts = c
	return s
}

// serviceNamed returns the service of a file, or nil when that is broken or gone.
func (b *Broker) serviceNamed(v view, name string) *templates.Service {
	if catalog, err := b.catalog(v); err == nil {
		for _, service := range catalog.Services {
			if service.Name == name {
				return service
			}
		}
	}
	return nil
}
