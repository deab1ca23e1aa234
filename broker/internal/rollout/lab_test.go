package rollout

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"
	"time"
	_ "time/tzdata"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A lab is a fleet in memory, on which the real decisions are made.
type lab struct {
	t       *testing.T
	now     time.Time
	service *service.Service
	fleet   []lifecycle.Instance
	index   map[string]int
	rollout record.Rollout
}

func serviceAt(t *testing.T, version string) *service.Service {
	file := `{model: db, alias: d, timeout: 30m, maintenance_windows: true, maintenance_info: {version: ` + version + `},
  catalog: {id: db, name: db, description: d, bindable: false, plans: [{id: small, name: small, description: s}]}}`
	catalog, err := templates.NewReader("root", nil).Catalog(fstest.MapFS{"services/db.yml": {Data: []byte(file)}})
	if err != nil || len(catalog.Problems) > 0 {
		t.Fatal(err, catalog.Problems)
	}
	return catalog.Services[0]
}

// newLab starts two days before the clocks of Paris go forward.
func newLab(t *testing.T) *lab {
	return &lab{t: t, now: time.Date(2027, 3, 26, 12, 0, 0, 0, time.UTC), service: serviceAt(t, "1.0.0"), index: map[string]int{}}
}

func (l *lab) instance(id string) *lifecycle.Instance { return &l.fleet[l.index[id]] }

func (l *lab) accept(id string, decision lifecycle.Decision, err error) {
	l.t.Helper()
	if err != nil {
		reason, _ := lifecycle.Reason(err)
		l.t.Fatalf("%s: %s", id, reason)
	}
	l.instance(id).Record = decision.Record
}

func (l *lab) create(id, organization string, parameters map[string]any) {
	l.index[id], l.fleet = len(l.fleet), append(l.fleet, lifecycle.Instance{})
	req := lifecycle.Request{InstanceID: id, ServiceID: "db", PlanID: "small", Organization: organization, Space: "s", Parameters: parameters}
	decision, err := lifecycle.Provision(lifecycle.Instance{}, l.service, req, l.now)
	l.accept(id, decision, err)
	l.succeed(id)
}

func (l *lab) patch(id, version string) {
	req := lifecycle.Request{ServiceID: "db", Version: version, Name: fmt.Sprint(l.now.UnixNano())}
	decision, err := lifecycle.Update(*l.instance(id), l.service, req, l.now)
	l.accept(id, decision, err)
}

func (l *lab) delete(id string) {
	decision, err := lifecycle.Deprovision(*l.instance(id), l.service, lifecycle.Request{ServiceID: "db"}, false, l.now)
	l.accept(id, decision, err)
}

func (l *lab) rollBack(id string) {
	decision, err := lifecycle.Rollback(*l.instance(id), l.service, l.now)
	l.accept(id, decision, err)
}

// succeed plays the pipeline, and the broker's loop that records the outcome.
func (l *lab) succeed(id string) {
	i := l.instance(id)
	if i.Record.Last().Kind == record.Delete {
		i.Actual = completion.Actual{Report: completion.Report{Epoq: i.Record.Last().Epoq, State: completion.Succeeded}}
		i.Record = i.After(lifecycle.Dismantle, l.now)
		return
	}
	i.Actual = completion.Actual{Enabled: true, HasManifest: true, Deployed: i.Record.Last().Epoq}
	i.Record = i.After(lifecycle.RecordOutcome, l.now)
}

func (l *lab) fail(id string) {
	i := l.instance(id)
	i.Actual.Failed, i.Actual.Report = i.Record.Last().Epoq, completion.Report{Epoq: i.Record.Last().Epoq, State: completion.Failed}
}

// start begins a rollout to version 2.0.0.
func (l *lab) start(policy record.RolloutPolicy) {
	l.now, l.service = l.now.Add(time.Hour), serviceAt(l.t, "2.0.0")
	l.rollout = newRecord(record.Rollout{Service: "db", Target: l.service.Target(), Policy: policy}, nil, l.now)
}

// A proposal is the commit that a replica makes of what it has read.
type proposal struct {
	*progress
	started *record.Record // nil if it starts nothing
	at      time.Time
}

// propose is the broker's advance. held names the instances that a run keeps busy.
func (l *lab) propose(held func(id string) bool) proposal {
	p := proposal{progress: observe(l.rollout, l.fleet, l.now), at: l.now}
	p.Advance(l.service, l.now, func(id string) (completion.Epoq, error) {
		if p.started != nil {
			return completion.Epoq{}, errEnough
		}
		decision, err := decideStep(l.rollout, *l.instance(id), l.service, l.now)
		if err == nil && held(id) {
			err = lifecycle.Busy(lifecycle.Updating)
		}
		if err != nil {
			return completion.Epoq{}, err
		}
		p.started = decision.Record
		return decision.Record.Last().Epoq, nil
	})
	return p
}

func (l *lab) commit(p proposal) {
	l.rollout = p.Rollout
	if p.started != nil {
		l.instance(p.started.InstanceID).Record = p.started
	}
}

// starts advances as far as the rollout goes, and checks whom that started.
func (l *lab) starts(want ...string) {
	l.t.Helper()
	var got []string
	for {
		p := l.propose(func(string) bool { return false })
		l.commit(p)
		if p.started == nil {
			break
		}
		got = append(got, p.started.InstanceID)
	}
	if !slices.Equal(got, want) {
		l.t.Fatalf("started %q, want %q; the record is %+v", got, want, l.rollout)
	}
}

func (l *lab) steer(act func(*progress)) {
	p := observe(l.rollout, l.fleet, l.now)
	act(p)
	l.rollout = p.Rollout
}

func (l *lab) resume(skipFailed bool) { l.steer(func(p *progress) { p.Resume(skipFailed, l.now) }) }
