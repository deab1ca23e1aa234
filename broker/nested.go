package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/templates"
)

// An upstreamError says that a nested broker or CredHub gave no usable answer.
// It hides its cause from errors.Is, so that a timeout there is not taken for git's.
type upstreamError struct{ cause error }

func (e upstreamError) Error() string { return e.cause.Error() }

var errNestedBusy = errors.New("the nested broker is still working")

// nestedClient returns the way to the broker that serves an instance: its own, or
// for a hosted child its parent's. The service files have the last word on where
// that is, so that a corrected URL works at once.
func (b *Broker) nestedClient(v view, record *templates.Record) (nested.Instance, error) {
	current, name := *record, record.Service
	if service := b.serviceOf(v, record); service != nil && service.NestedBroker != nil && service.Hosted() == record.Hosted() {
		current.Terms.NestedBroker, name = *service.NestedBroker, service.Name
	}
	terms := current.Terms.NestedBroker
	broker := nested.Instance{ID: record.InstanceID, ServiceID: terms.ServiceID, PlanID: terms.PlanID, Shared: record.Hosted()}
	if record.Hosted() {
		parent, err := b.parentOf(v, record)
		if err != nil || parent.Record == nil || parent.Record.Hosted() {
			return broker, errors.Join(fmt.Errorf("there is no usable record of the parent %s", record.Parent.InstanceID), err)
		}
		host, err := b.nestedClient(v, parent.Record)
		broker.Client, broker.URL = host.Client, host.URL
		return broker, err
	}
	if broker.Client = b.nested[name]; broker.Client == nil {
		return broker, setupError{missingNestedLogin(name)}
	}
	var err error
	broker.URL, err = current.NestedURL()
	return broker, err
}

func missingNestedLogin(service string) error {
	return fmt.Errorf("the service %s has a nested_broker: add its username and password to the configuration under nested_brokers.%s", service, service)
}

// tellNested has the nested broker do its part of an operation, and reports
// whether it has. One that works asynchronously is polled at later tries.
func (b *Broker) tellNested(ctx context.Context, d due, p *progress) (told bool, err error) {
	v, err := b.fresh(ctx) // a deprovision cannot be taken back
	if err != nil {
		return false, err
	}
	i, err := b.stillDue(v, d)
	if i.Record == nil {
		return false, err
	}
	broker, err := b.nestedClient(v, i.Record)
	if err != nil {
		return false, err
	}
	callCtx, cancel := context.WithTimeout(ctx, i.NestedDeadline().Sub(v.now))
	defer cancel()
	deleting, foreign := d.token.Kind == templates.Delete, false
	switch {
	case p.nestedOperation != nil:
		p.nestedOperation, err = broker.Poll(callCtx, *p.nestedOperation, deleting)
	case deleting:
		p.nestedOperation, err = broker.Deprovision(callCtx, nestedRequest(i))
	case i.Record.Nested == templates.Provisioned:
		p.nestedOperation, err = broker.Update(callCtx, nestedRequest(i))
	case i.Record.Hosted():
		p.nestedOperation, foreign, err = b.provisionHosted(callCtx, d, p, i, broker)
	default:
		p.nestedOperation, err = broker.Provision(callCtx, nestedRequest(i))
	}
	if err == nil && p.nestedOperation != nil {
		err = errNestedBusy
	}
	// A deployment's own broker may only be starting. A parent's has been at work, so its no is final.
	if reason, final := nested.Final(err); final && i.Record.Hosted() {
		return false, b.recordRefusal(ctx, d, reason, foreign)
	}
	return err == nil, err
}

func nestedRequest(i lifecycle.Instance) nested.Request {
	record := i.Record
	parameters := map[string]any{}
	if record.Nested == templates.Provisioned {
		for key := range record.Deployed.Parameters {
			parameters[key] = nil // stays for a key that the update removes
		}
	}
	maps.Copy(parameters, record.Desired.Parameters)
	return nested.Request{
		Platform:     record.Platform,
		User:         record.Last().User,
		Organization: record.Organization,
		Space:        record.Space,
		Context:      record.Context,
		Parameters:   parameters,
	}
}
