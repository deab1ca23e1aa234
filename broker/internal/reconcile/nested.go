package reconcile

import (
	"context"
	"errors"
	"maps"

	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/templates/record"
)

var errNestedBusy = errors.New("the nested broker is still working")

// callNested has the nested broker do its part of an operation, and reports
// whether it has. One that works asynchronously is polled at later tries.
func (l *Loop) callNested(ctx context.Context, job Job, p *progress) (told bool, err error) {
	v, err := l.fleet.Fresh(ctx) // a deprovision cannot be taken back
	if err != nil {
		return false, err
	}
	i, err := stillDue(v, job)
	if i.Record == nil {
		return false, err
	}
	broker, err := l.brokers.For(v, i.Record)
	if err != nil {
		return false, err
	}
	if err := l.confirmOver(ctx, i.Record.Deletion.RetainUntil, broker.Clock); err != nil {
		return false, err
	}
	callCtx, cancel := context.WithTimeout(ctx, i.NestedDeadline().Sub(v.Now))
	defer cancel()
	deleting, foreign := job.Token.Kind == record.Delete, false
	desired := i.Record.Desired
	if !deleting {
		if desired, err = l.vault.Open(callCtx, i.Record, desired); err != nil {
			return false, err
		}
	}
	request := nestedRequest(i.Record, desired)
	switch {
	case p.nestedOperation != nil:
		p.nestedOperation, err = broker.Poll(callCtx, *p.nestedOperation, deleting)
	case deleting:
		p.nestedOperation, err = broker.Deprovision(callCtx, request)
	case i.Record.Nested == record.Provisioned:
		p.nestedOperation, err = broker.Update(callCtx, request)
	case i.Record.Hosted():
		p.nestedOperation, foreign, err = l.provisionHosted(callCtx, job, p, i, broker, request)
	default:
		p.nestedOperation, err = broker.Provision(callCtx, request)
	}
	if err == nil && p.nestedOperation != nil {
		err = errNestedBusy
	}
	// A deployment's own broker may only be starting. A parent's has been at work, so its no is final.
	if reason, final := nested.Final(err); final && i.Record.Hosted() {
		return false, l.recordRefusal(ctx, job, l.vault.Quotable(ctx, v, i.Record, reason), foreign)
	}
	return err == nil, err
}

func nestedRequest(rec *record.Record, desired record.Values) nested.Request {
	parameters := map[string]any{}
	if rec.Nested == record.Provisioned {
		for key := range rec.History.Succeeded().Parameters {
			parameters[key] = nil // stays for a key that the update removes
		}
	}
	maps.Copy(parameters, desired.Parameters)
	return nested.Request{
		Platform:     rec.Platform,
		User:         rec.Last().User,
		Organization: rec.Organization,
		Space:        rec.Space,
		Context:      rec.Context,
		Parameters:   parameters,
	}
}
