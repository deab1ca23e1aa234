package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

// A parent's broker serves many instances, so its 409 may be about somebody
// else's. Only the answer to the very first request for an id tells. So a commit
// gives one replica the right to send that request, and the others keep quiet for
// this long, which is more than any request takes.
const firstRequestLease = 30 * time.Second

// provisionHosted asks a parent's broker for a child, and returns as Provision does.
// foreign says that the broker has refused a child of which it had never heard.
func (l *Loop) provisionHosted(ctx context.Context, job Job, p *progress, i lifecycle.Instance, broker nested.Instance, request nested.Request) (operation *string, foreign bool, err error) {
	requested := i.Record.Last().Requested
	if i.Record.Nested != record.Requested {
		if requested, err = l.claimFirstRequest(ctx, job); err != nil {
			return nil, false, err
		}
		p.requested, p.unsent = requested, true
	}
	leased := l.fleet.Now().Before(requested.Add(firstRequestLease))
	if leased && !p.requested.Equal(requested) {
		return nil, false, errNestedBusy
	}
	broker.First = leased && p.unsent
	operation, err = broker.Provision(ctx, request)
	p.unsent = p.unsent && errors.Is(err, nested.ErrNotSent)
	return operation, broker.First, err
}

// claimFirstRequest returns the time of its claim, or errNestedBusy if another replica has made one.
func (l *Loop) claimFirstRequest(ctx context.Context, job Job) (time.Time, error) {
	now, won := l.fleet.Now().UTC(), false
	err := l.fleet.Commit(ctx, func(v fleet.View) (gitstore.Change, error) {
		i, err := stillDue(v, job)
		won = i.Record != nil && (i.Record.Nested != record.Requested || i.Record.Last().Requested.Equal(now))
		if !won {
			return gitstore.Change{}, err
		}
		return fleet.RecordChange(i.Requesting(now), "ask parent's broker for")
	})
	if err == nil && !won {
		err = errNestedBusy
	}
	return now, err
}

func (l *Loop) recordRefusal(ctx context.Context, job Job, reason string, foreign bool) error {
	return l.fleet.Commit(ctx, ifDue(job, func(v fleet.View, i lifecycle.Instance) (gitstore.Change, error) {
		return fleet.RecordChange(i.Refused(reason, foreign, v.Now), string(lifecycle.RecordOutcome))
	}))
}
