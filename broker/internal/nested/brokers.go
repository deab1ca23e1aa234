package nested

import (
	"fmt"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// Brokers are the clients of the services' nested brokers, by service name.
type Brokers map[string]*Client

// For returns the way to the broker that serves an instance: its own, or
// for a hosted child its parent's. The instance's version says where that is. With
// no frozen version the service file does, so that a corrected URL works at once.
func (b Brokers) For(v fleet.View, rec *record.Record) (Instance, error) {
	current, name := *rec, rec.Service
	if svc := v.ServiceOf(rec); svc != nil && svc.Hosted() == rec.Hosted() {
		if own, _ := svc.For(running(v, rec)); own.NestedBroker != nil {
			current.Settings.NestedBroker, name = *own.NestedBroker, svc.Name
		}
	}
	settings := current.Settings.NestedBroker
	broker := Instance{ID: rec.InstanceID, ServiceID: settings.ServiceID, PlanID: settings.PlanID, Shared: rec.Hosted()}
	if rec.Hosted() {
		parent, err := v.Host(rec)
		if err != nil {
			return broker, err
		}
		host, err := b.For(v, parent.Record)
		broker.Client, broker.URL = host.Client, host.URL
		return broker, err
	}
	broker.Client = b[name]
	if broker.Client == nil {
		return broker, lifecycle.SetupError{Cause: MissingLogin(name)}
	}
	var err error
	broker.URL, err = current.NestedURL()
	return broker, err
}

// running returns values of the version that the director holds, which after a failed upgrade may not be the desired one.
func running(v fleet.View, rec *record.Record) record.Values {
	if rec.Desired.Frozen == rec.History.Running().Frozen {
		return rec.Desired
	}
	i, err := v.Observe(rec)
	if err != nil || i.NeedsMarked() { // the operation that this is for meets the same
		return rec.Desired
	}
	return i.Running(v.Now)
}

// MissingLogin is the error of a service that has no entry in Brokers.
func MissingLogin(svc string) error {
	return fmt.Errorf("the service %s has a nested_broker: add its username and password to the configuration under nested_brokers.%s", svc, svc)
}
