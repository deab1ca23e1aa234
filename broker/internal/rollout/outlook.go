package rollout

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// An Outlook is what a rollout has in store for one instance. It says nothing of any other.
type Outlook struct {
	// Version is empty for a redeploy.
	Version string
	// Paused says that nothing starts until an operator has resumed the rollout.
	Paused bool
	// From is the earliest time at which the instance's turn can come.
	From time.Time
}

// OutlookFor returns nil unless an instance waits in its service's rollout. It does not list the fleet.
func OutlookFor(v fleet.View, i lifecycle.Instance, svc *service.Service) (*Outlook, error) {
	r, err := v.Reader.Rollout(v.Templates, i.Record.Service)
	if r == nil || !r.Ended.IsZero() || r.State == record.RolloutAborted {
		return nil, err
	}
	a := accountOf(&i, v.Now)
	p, id := &progress{Rollout: *r, Waiting: []*waiter{waiterOf(a)}}, i.Record.InstanceID
	_, named := p.named()[id]
	// Resuming a rollout tries its failures again.
	retried := r.State != record.RolloutRunning && p.failure(id).InstanceID == id
	if named && !retried || standingOf(r, a) != waiting {
		return nil, nil
	}
	from := slices.MaxFunc([]time.Time{v.Now, r.SoakUntil}, time.Time.Compare)
	turn := p.turns(svc, from)[0]
	if turn.refusal != nil {
		return nil, nil //nolint:nilerr // it will be left behind
	}
	return &Outlook{Version: r.Target.Versions[a.Running.PlanID], Paused: r.State != record.RolloutRunning, From: turn.opens}, nil
}
