package rollout

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Status says how far a service's latest rollout has come. It quotes no parameter's value.
type Status struct {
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

	// Advice says what to do about one that is paused or stopped, with commands between backquotes.
	Advice string `json:"advice,omitempty"`
	// HealthChecked is false if no pipeline watches the service's instances. Their deploys alone then count.
	HealthChecked bool `json:"health_checked"`

	// RefusedVersions are those in the catalog that tenants may not upgrade to, since a canary failed.
	RefusedVersions []string `json:"refused_versions,omitempty"`

	Scope  record.RolloutScope  `json:"scope,omitzero"`
	Policy record.RolloutPolicy `json:"policy"`
	Counts Counts               `json:"counts"`

	InFlight   []record.RolloutStep `json:"in_flight"`
	Failed     []record.RolloutStep `json:"failed"`
	LeftBehind []record.RolloutStep `json:"left_behind"`
	Waiting    []string             `json:"waiting,omitzero"`
	// Names has those that are in flight, have failed or are left behind. Statuses leaves it empty.
	Names Names `json:"-"`
}

// Names are what tenants call their instances, by id. They may hold any character.
type Names map[string]string

func namesOf(v fleet.View, steps []record.RolloutStep) Names {
	names := Names{}
	for _, step := range steps {
		// One whose record is gone or cannot be read goes by its id alone.
		if rec, err := v.Reader.Record(v.Templates, step.InstanceID); err == nil && rec != nil {
			names[step.InstanceID] = rec.Desired.Name
		}
	}
	return names
}

// addNames reads a record for each step, which only a command's output needs.
func (r *Status) addNames(v fleet.View) {
	r.Names = namesOf(v, slices.Concat(r.InFlight, r.Failed, r.LeftBehind))
}

// StartedWith reports whether two rollouts are the same, or were started as one.
func (r Status) StartedWith(other Status) bool {
	return r.Started.Equal(other.Started) && (r.Service == other.Service || slices.Contains(r.Together, other.Service))
}

// Counts are a rollout's instances. The others add up to Total.
type Counts struct {
	Total      int `json:"total"`
	Done       int `json:"done"`
	InFlight   int `json:"in_flight"`
	Waiting    int `json:"waiting"`
	Failed     int `json:"failed"`
	LeftBehind int `json:"left_behind"`
	Skipped    int `json:"skipped"` // deleted before their turn
}

// Plus returns the counts of two rollouts together.
func (c Counts) Plus(d Counts) Counts {
	return Counts{c.Total + d.Total, c.Done + d.Done, c.InFlight + d.InFlight, c.Waiting + d.Waiting, c.Failed + d.Failed, c.LeftBehind + d.LeftBehind, c.Skipped + d.Skipped}
}

// Outcome is the rollout's state, but "finished" only if every instance that is left was moved.
func (r Status) Outcome() string {
	switch n := r.Counts; {
	case r.State != record.RolloutFinished:
	case n.Failed > 0 && n.Done == 0 && n.LeftBehind == 0:
		return "all failed"
	case n.Failed > 0:
		return "finished with failures"
	case n.LeftBehind > 0 && n.Done == 0:
		return "all left behind"
	case n.LeftBehind > 0:
		return "finished, some left behind"
	}
	return string(r.State)
}

// List returns the latest rollout of each service. Records that cannot be
// read are named in the error, so use the result in any case.
func (c Controller) List(ctx context.Context) ([]Status, error) {
	v, err := c.Fleet.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	statuses, err := Statuses(v)
	for n := range statuses {
		statuses[n].addNames(v)
	}
	return statuses, err
}

// Statuses is List on a view. It lists the fleet only while a rollout has not ended, or may refuse a version.
func Statuses(v fleet.View) ([]Status, error) {
	records, unreadable := v.Reader.Rollouts(v.Templates)
	var list lifecycle.List
	if slices.ContainsFunc(records, func(r *record.Rollout) bool { return r.Ended.IsZero() || lifecycle.MayRefuseVersions(*r) }) {
		var err error
		if list, err = v.List(); err != nil {
			return nil, errors.Join(err, unreadable)
		}
	}
	statuses := make([]Status, len(records))
	for n, r := range records {
		p := observeIn(v, *r, list)
		statuses[n] = statusOf(v, p)
		statuses[n].RefusedVersions = refusedOnOffer(v, p.Rollout, list)
		if p.State == record.RolloutFinished && r.State != record.RolloutFinished {
			statuses[n].awaitRecordOfEnd(r.State)
		}
	}
	return statuses, unreadable
}

// awaitRecordOfEnd keeps a rollout that has nothing left to do in the state that git has. Until its end is
// committed it can find more, as when a hold is lifted, or health checks begin and have yet to see its canary.
func (r *Status) awaitRecordOfEnd(recorded record.RolloutState) {
	r.State, r.Ended = recorded, time.Time{}
	if recorded == record.RolloutRunning {
		r.Reason = "`epoq serve` has yet to record its end"
	}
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

func statusOf(v fleet.View, p *progress) Status {
	s := Status{
		Service: p.Service, ID: p.ID.String(), Redeploy: p.Redeploy, Recreate: p.Recreate, Automatic: p.Automatic, Together: p.Together,
		Version: strings.Join(slices.Compact(slices.Sorted(maps.Values(p.Target.Versions))), ", "),
		State:   p.State, Started: p.Started, Ended: p.Ended, Scope: p.Scope, Policy: p.Policy,
		InFlight:   append([]record.RolloutStep{}, p.InFlight...),
		Failed:     append([]record.RolloutStep{}, p.Failed...),
		LeftBehind: []record.RolloutStep{},
		Waiting:    make([]string, len(p.Waiting)),
	}
	s.Reason, s.Until = p.WhyWaiting(v.ServiceNamed(p.Service), v.Now)
	s.Reason, s.Advice, s.HealthChecked = cmp.Or(p.Reason, s.Reason), adviceOn(v, p), v.Reader.IsWatched(v.Secrets, p.Service)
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
	c := Counts{InFlight: len(s.InFlight), Waiting: len(s.Waiting), Failed: len(s.Failed), LeftBehind: len(s.LeftBehind), Skipped: p.Deleted}
	others := c.InFlight + c.Waiting + c.Failed + c.LeftBehind + c.Skipped
	c.Total = max(p.Total, others) // an instance that is brought back joins late
	c.Done = c.Total - others
	s.Counts = c
	return s
}
