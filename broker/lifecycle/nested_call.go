package lifecycle

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// OSB has no way to tell a broker that a request is out of date, so one that lands late would
// undo a later one. Each request that changes an instance is therefore claimed in git before
// it is sent, and no request of a later operation is sent until it has ended or has had its time.
const (
	// callLease is for how long a claim lets a replica send, and keeps the others from sending.
	callLease = 30 * time.Second
	// LateCall is for how long after it was sent a request with no answer may still take effect.
	LateCall = 3 * time.Minute
)

// A Caller is what one replica remembers of its requests about an instance. Losing it only makes the next operation wait.
type Caller struct {
	Claim string
	// LandsBy is until when one of them that got no answer may take effect.
	LandsBy time.Time
}

// MaySend reports whether git shows a claim that lets a caller send the latest operation's request now.
func (i Instance) MaySend(caller Caller, now time.Time) bool {
	call := i.Record.NestedCall
	return call.Claim == caller.Claim && call.Epoq == i.Record.Last().Epoq && leased(call, now)
}

func leased(call record.NestedCall, now time.Time) bool {
	return !stillAhead(call.Claimed.Add(callLease), now).IsZero()
}

// stillAhead returns a time from a NestedCall, or zero if it has passed. One that is
// too far ahead is from a wrong clock, and must not stop the instance until then.
func stillAhead(t, now time.Time) time.Time {
	if left := t.Sub(now); left <= 0 || left > callLease+LateCall+SkewTolerance {
		return time.Time{}
	}
	return t
}

// landsBy returns until when a request that has been sent may take effect unseen, or zero.
func (i Instance) landsBy(caller Caller, now time.Time) time.Time {
	call := i.Record.NestedCall
	until := later(stillAhead(call.LandsBy, now), stillAhead(caller.LandsBy, now))
	if call.Claim == "" || call.Claim == caller.Claim {
		return until
	}
	return later(until, stillAhead(call.Claimed.Add(callLease+LateCall), now))
}

// ClaimCall returns the record in which a caller may send the latest operation's request,
// or nil if it must wait. A request that the broker has accepted must be known to have ended.
func (i Instance) ClaimCall(caller Caller, now time.Time) *record.Record {
	call, landsBy := i.Record.NestedCall, i.landsBy(caller, now)
	isRepeat := call.Epoq == i.Record.Last().Epoq
	if isRepeat && call.Claim != caller.Claim && leased(call, now) {
		return nil
	}
	if !isRepeat && !landsBy.IsZero() {
		return nil
	}
	rec, last := i.edit()
	rec.NestedCall = record.NestedCall{Epoq: last.Epoq, Claim: caller.Claim, Claimed: stamp(now), LandsBy: landsBy}
	switch {
	case i.NewToNestedBroker():
		rec.Nested, last.Requested = record.Requested, stamp(now)
	case !rec.AtNestedBroker():
		rec.Nested = record.Requested
	case last.Kind == record.Delete && !rec.Hosted(): // if the delete fails, an update provisions it again
		rec.Nested = record.Requested
	}
	return rec
}

// NewToNestedBroker reports whether no request can have made the instance there. A restore may have taken the note of one
// that has: after a deprovision, among operations that the record lacks, or in a create that an update has followed unfinished.
func (i Instance) NewToNestedBroker() bool {
	rec := i.Record
	if rec.AtNestedBroker() || rec.Nested == record.Deprovisioned {
		return false
	}
	for n, op := range slices.Backward(rec.Operations) {
		if op.Kind == record.Create {
			return !op.Nested || op.Epoq == rec.Last().Epoq
		}
		if n > 0 && !op.Epoq.Follows(rec.Operations[n-1].Epoq) {
			return false
		}
	}
	return true
}

// nextOfSecondChance returns the step of an operation whose nested broker is past its deadline. A create gets one
// more timeout, from when that is first seen: a restore may have taken its success, and its instance be in use.
func (i Instance) nextOfSecondChance(now time.Time) Step {
	last := i.Record.Last()
	if last.Kind != record.Create {
		return None
	}
	if last.NestedUntil.IsZero() {
		return RetryNested
	}
	left := last.NestedUntil.Sub(now)
	byWrongClock := left > time.Duration(i.Record.Settings.Timeout)+SkewTolerance
	if left < 0 || byWrongClock {
		return None
	}
	return CallNested
}

// Answered returns the instance once a caller has had its last answer. operation is
// what to poll, if the broker has only accepted the request.
func (i Instance) Answered(caller Caller, operation *string, now time.Time) Instance {
	call := i.Record.NestedCall
	if call.Claim != caller.Claim { // another replica has taken over, and counts on late requests
		return i
	}
	next := record.NestedCall{LandsBy: stamp(i.landsBy(caller, now))}
	if operation != nil {
		next.Claimed, next.Accepted, next.Operation = call.Claimed, true, *operation
	}
	return i.withCall(next)
}

// Polled returns the instance once a poll has shown the end of the request that the broker had accepted.
func (i Instance) Polled(accepted record.NestedCall, now time.Time) Instance {
	call := i.Record.NestedCall
	if !call.Accepted || !call.Claimed.Equal(accepted.Claimed) {
		return i
	}
	return i.withCall(record.NestedCall{LandsBy: stillAhead(call.LandsBy, now)})
}

func (i Instance) withCall(call record.NestedCall) Instance {
	if call.Accepted || !call.LandsBy.IsZero() {
		call.Epoq = i.Record.NestedCall.Epoq
	}
	i.Record, _ = i.edit()
	i.Record.NestedCall = call
	return i
}

// OvertakesAccepted reports whether the latest operation has waited enough for an earlier request that the
// broker has accepted. Only a delete ever has: OSB lets it stop other work, and it must not wait for ever.
func (i Instance) OvertakesAccepted(now time.Time) bool {
	last, call := i.Record.Last(), i.Record.NestedCall
	return last.Kind == record.Delete && call.Epoq != last.Epoq && now.After(call.Claimed.Add(LateCall))
}

// Refused returns the record once the nested broker has said no to the latest operation, for a reason
// that the tenant may see. foreign says that whatever that broker has under the id is not this instance.
func (i Instance) Refused(reason string, foreign bool, now time.Time) *record.Record {
	rec, last := i.edit()
	if foreign {
		rec.Nested = ""
	}
	who, extent := "The instance's own broker", i.Actual.ExtentOf(last.Epoq)
	if rec.Hosted() {
		who, extent = "The parent's broker", completion.Unchanged
	}
	last.Outcome, last.Description = completion.Failed, who+" refused: "+completion.OneLine(reason)
	last.Finished, last.Extent = stamp(now), extent
	return rec
}
