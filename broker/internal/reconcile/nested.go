package reconcile

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

var errNestedBusy = errors.New("the nested broker is still working")

// An answer is a nested broker's last word on a request.
type answer struct {
	// ended takes the request off the record.
	ended func(lifecycle.Instance, time.Time) lifecycle.Instance
	// accepted says that the broker goes on with it.
	accepted bool
	// refusal is its reason for a no that is final, and foreign is as for Instance.Refused.
	refusal *string
	foreign bool
}

// callNested has the nested broker do its part of an operation. One that works asynchronously is polled
// at later tries. An answer that git did not take is committed again, and never asked for again.
func (l *Loop) callNested(ctx context.Context, job Job, p *progress) (err error) {
	if p.answer == nil {
		if err := l.prolongRetention(ctx, job); err != nil {
			return err
		}
		if err := l.leaveTrace(ctx, job); err != nil {
			return err
		}
		if p.answer, err = l.askNested(ctx, job); p.answer == nil {
			return err
		}
	}
	got := *p.answer
	if err := l.recordAnswer(ctx, job, got); err != nil {
		return err
	}
	p.answer = nil
	if got.accepted {
		return errNestedBusy
	}
	return nil
}

// askNested returns no answer if the step is not due, or must be tried again.
func (l *Loop) askNested(ctx context.Context, job Job) (*answer, error) {
	v, err := l.fleet.Fresh(ctx) // a deprovision cannot be taken back
	if err != nil {
		return nil, err
	}
	i, err := stillDue(v, job)
	if i.Record == nil {
		return nil, err
	}
	broker, err := l.brokers.For(v, i.Record)
	if err != nil {
		return nil, err
	}
	if err := l.confirmOver(ctx, i.Record, broker.Clock); err != nil {
		return nil, err
	}
	if err := l.confirmNotUndeleted(ctx, i.Record); err != nil {
		return nil, err
	}
	// Before any claim, so that a broker which is down costs no commits.
	if broker, err = broker.WithIDs(ctx); err != nil {
		return nil, err
	}
	if i.Record.NestedCall.Accepted && !i.OvertakesAccepted(v.Now) {
		if got, err := l.pollNested(ctx, v, i, broker); got != nil || err != nil {
			return got, err
		}
	}
	return l.sendNested(ctx, job, v, i, broker)
}

// pollNested asks after the request that the broker has accepted. It
// returns nothing if that has ended, and the latest operation's is still to be sent.
func (l *Loop) pollNested(ctx context.Context, v fleet.View, i lifecycle.Instance, broker nested.Instance) (*answer, error) {
	call, last := i.Record.NestedCall, i.Record.Last()
	running, err := broker.Poll(ctx, call.Operation, last.Kind == record.Delete)
	switch {
	case running != nil && err != nil:
		return nil, err
	case running != nil:
		return nil, errNestedBusy
	case call.Epoq != last.Epoq:
		return nil, nil
	}
	got := &answer{ended: func(i lifecycle.Instance, now time.Time) lifecycle.Instance { return i.Polled(call, now) }}
	if got.refusal = l.finalRefusal(ctx, v, i.Record, err, false); err == nil || got.refusal != nil {
		return got, nil
	}
	l.fleet.Log.Warn("a nested broker's operation has failed, and will be asked for again", "instance_id", i.Record.InstanceID, "error", err)
	return nil, nil
}

// sendNested claims the latest operation's request, and sends it.
func (l *Loop) sendNested(ctx context.Context, job Job, v fleet.View, i lifecycle.Instance, broker nested.Instance) (_ *answer, err error) {
	rec, desired := i.Record, i.Record.Desired
	if job.Token.Kind != record.Delete {
		if desired, err = l.vaults.Open(ctx, rec, desired); err != nil {
			return nil, err
		}
	}
	me := l.callers.take(job.InstanceID)
	defer func() { l.callers.keep(job.InstanceID, me, l.fleet.Now()) }()
	if rec, err = l.claimCall(ctx, job, i, &me); err != nil {
		return nil, err
	}
	sent := l.fleet.Now()
	broker.First = me.first
	operation, err := send(ctx, broker, rec, desired)
	if nested.MayLandLate(err) {
		me.LandsBy = sent.Add(lifecycle.LateCall)
	}
	me.first = me.first && nested.DidNothing(err)
	known := me.Caller
	got := &answer{
		ended:    func(i lifecycle.Instance, now time.Time) lifecycle.Instance { return i.Answered(known, operation, now) },
		accepted: operation != nil, refusal: l.finalRefusal(ctx, v, rec, err, broker.First), foreign: broker.First,
	}
	if err != nil && got.refusal == nil {
		return nil, err
	}
	return got, nil
}

// claimCall returns the record once it lets this replica send, or errNestedBusy.
func (l *Loop) claimCall(ctx context.Context, job Job, seen lifecycle.Instance, me *caller) (*record.Record, error) {
	if seen.MaySend(me.Caller, l.fleet.Now()) {
		return seen.Record, nil
	}
	var claimed lifecycle.Instance
	err := l.fleet.Commit(ctx, func(v fleet.View) (gitstore.Change, error) {
		i, err := stillDue(v, job)
		if claimed = i; i.Record == nil || i.MaySend(me.Caller, v.Now) {
			return gitstore.Change{}, err
		}
		call := i.Record.NestedCall
		if call.Accepted && call != seen.Record.NestedCall { // it has not been polled
			return gitstore.Change{}, nil
		}
		if call.Claim != me.Claim {
			me.first = i.NewToNestedBroker()
		}
		if claimed.Record = i.ClaimCall(me.Caller, v.Now); claimed.Record == nil {
			return gitstore.Change{}, nil
		}
		return fleet.RecordChange(claimed.Record, "call nested broker of")
	})
	if err != nil {
		return nil, err
	}
	if claimed.Record == nil || !claimed.MaySend(me.Caller, l.fleet.Now()) { // the push may have outlasted the claim
		return nil, errNestedBusy
	}
	return claimed.Record, nil
}

// send makes the request of a record's latest operation.
func send(ctx context.Context, broker nested.Instance, rec *record.Record, desired record.Values) (operation *string, _ error) {
	request := nested.Request{
		Platform: rec.Platform, User: rec.Last().User, Organization: rec.Organization, Space: rec.Space,
		Context: rec.Context, Parameters: map[string]any{},
	}
	if rec.Last().Kind == record.Delete {
		return broker.Deprovision(ctx, request)
	}
	if rec.Nested == record.Provisioned {
		for _, d := range rec.History {
			for key := range d.Parameters {
				request.Parameters[key] = nil // stays for a key that the update removes
			}
		}
		maps.Copy(request.Parameters, desired.Parameters)
		return broker.Update(ctx, request)
	}
	maps.Copy(request.Parameters, desired.Parameters)
	takesUpdates := rec.Hosted() || rec.Settings.NestedBroker.ForwardUpdates
	broker.Outdated = takesUpdates && rec.Last().Requested.IsZero()
	return broker.Provision(ctx, request)
}

// finalRefusal returns the reason of a no that ends an operation, or nil. A deployment's
// own broker may only be starting, so of its refusals only a conflict with the first request does.
func (l *Loop) finalRefusal(ctx context.Context, v fleet.View, rec *record.Record, err error, first bool) *string {
	reason, final := nested.Final(err)
	if !rec.Hosted() {
		final = final && first && nested.IsConflict(err)
	}
	if !final {
		return nil
	}
	return new(l.vaults.Quotable(ctx, v, rec, reason))
}

// recordAnswer commits what the broker has said, even if time has run out since, or another operation has begun.
func (l *Loop) recordAnswer(ctx context.Context, job Job, got answer) error {
	return l.fleet.Commit(ctx, func(v fleet.View) (gitstore.Change, error) {
		before, err := v.Instance(job.InstanceID)
		if err != nil || before.Record == nil {
			return gitstore.Change{}, err
		}
		i := got.ended(before, v.Now)
		awaited := i.AwaitsNested(job.Token) && !got.accepted
		switch {
		case awaited && got.refusal == nil:
			return fleet.RecordChange(i.After(job.Step, v.Now), string(job.Step))
		case awaited && i.Next(v.Now) == job.Step:
			return fleet.RecordChange(i.Refused(*got.refusal, got.foreign, v.Now), string(lifecycle.RecordOutcome))
		case i.Record.NestedCall == before.Record.NestedCall:
			return gitstore.Change{}, nil
		}
		return fleet.RecordChange(i.Record, "note answer of nested broker of")
	})
}
