package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
)

func (o osb) Deprovision(ctx context.Context, id string, details domain.DeprovisionDetails, _ bool) (domain.DeprovisionServiceSpec, error) {
	if err := requireAsync(ctx); err != nil {
		return domain.DeprovisionServiceSpec{}, failure(ctx, err)
	}
	// The plan is not compared: after a failed update the platform has the old one.
	req := lifecycle.Request{InstanceID: id, ServiceID: details.ServiceID}
	_, req.User = originator(exchangeOf(ctx).request.Header.Get(identityHeader))
	accepted, err := o.accept(ctx, id, func(v view, i lifecycle.Instance) (lifecycle.Decision, *templates.Service, error) {
		if i.Record == nil {
			if err := o.checkGone(v, req); err != nil {
				return lifecycle.Decision{}, nil, err
			}
		} else if i.Record.Hosted() {
			parent, err := o.parentOf(v, i.Record)
			if err != nil {
				return lifecycle.Decision{}, nil, err
			}
			i.Parent = &parent
		}
		decision, err := lifecycle.Deprovision(i, o.serviceOf(v, i.Record), req, o.options.COA, v.now)
		if err == nil && decision.Write != lifecycle.Nothing {
			err = o.checkChildless(v, i.Record)
		}
		return decision, nil, err
	})
	return domain.DeprovisionServiceSpec{IsAsync: true, OperationData: accepted.operation()}, failure(ctx, err)
}

// checkGone keeps the platform from forgetting an instance whose record is lost,
// as by a rewind, while its deployment runs on.
func (b *Broker) checkGone(v view, req lifecycle.Request) error {
	catalog, err := b.catalog(v)
	if err != nil || catalog.ByID(req.ServiceID) == nil {
		return err
	}
	name := catalog.ByID(req.ServiceID).DeploymentName(req.InstanceID)
	actual, err := b.reader.Actual(v.secrets, name)
	if foreign, _ := b.reader.Record(v.templates, req.InstanceID); actual.Enabled && foreign == nil {
		return fmt.Errorf("%s is enabled but has no record: restore the templates repository, or remove %s and delete the deployment by hand", name, b.reader.Paths(name).Enable)
	}
	return err
}

// Undelete brings back a deleted instance whose deployment is still retained. It
// returns the epoq under which the instance's last values are deployed again.
func (b *Broker) Undelete(ctx context.Context, id string) (completion.Epoq, error) {
	accepted, err := b.accept(ctx, id, func(v view, i lifecycle.Instance) (lifecycle.Decision, *templates.Service, error) {
		if i.Record == nil {
			return lifecycle.Decision{}, nil, errors.New("there is no record of it")
		}
		service, err := b.service(v, i.Record.ServiceID)
		if err != nil {
			return lifecycle.Decision{}, nil, err
		}
		decision, err := lifecycle.Undelete(i, service, v.now)
		if err == nil {
			err = b.attach(v, decision.Record, service)
		}
		return decision, service, err
	})
	if refusal := (*lifecycle.Refusal)(nil); errors.As(err, &refusal) {
		err = errors.New(refusal.Description)
	}
	if err != nil {
		return completion.Epoq{}, fmt.Errorf("cannot bring back instance %q: %w", id, err)
	}
	return accepted.Record.Desired.Epoq, nil
}
