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

// nestedClient returns the way to an instance's nested broker. The service file
// has the last word on where that is, so that a corrected URL works at once.
// service may be nil.
func (b *Broker) nestedClient(record *templates.Record, service *templates.Service) (nested.Instance, error) {
	current, name := *record, record.Service
	if service != nil && service.NestedBroker != nil {
		current.Terms.NestedBroker, name = *service.NestedBroker, service.Name
	}
	client := b.nested[name]
	if client == nil {
		return nested.Instance{}, setupError{missingNestedLogin(name)}
	}
	url, err := current.NestedURL()
	terms := current.Terms.NestedBroker
	return nested.Instance{Client: client, URL: url, ID: record.InstanceID, ServiceID: terms.ServiceID, PlanID: terms.PlanID}, err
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
	broker, err := b.nestedClient(i.Record, b.serviceOf(v, i.Record))
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, i.NestedDeadline().Sub(v.now))
	defer cancel()
	deleting := d.token.Kind == templates.Delete
	switch {
	case p.nestedOperation != nil:
		p.nestedOperation, err = broker.Poll(ctx, *p.nestedOperation, deleting)
	case deleting:
		p.nestedOperation, err = broker.Deprovision(ctx, nestedRequest(i))
	case i.Record.Nested == templates.Provisioned:
		p.nestedOperation, err = broker.Update(ctx, nestedRequest(i))
	default:
		p.nestedOperation, err = broker.Provision(ctx, nestedRequest(i))
	}
	if err == nil && p.nestedOperation != nil {
		err = errNestedBusy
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
