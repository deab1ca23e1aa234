package broker

import (
	"context"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/templates"
)

func (o osb) Update(ctx context.Context, id string, details domain.UpdateDetails, _ bool) (domain.UpdateServiceSpec, error) {
	accepted, err := o.update(ctx, id, details)
	return domain.UpdateServiceSpec{
		IsAsync:       accepted.Async,
		OperationData: accepted.operation(),
		DashboardURL:  accepted.dashboard,
	}, failure(ctx, err)
}

func (b *Broker) update(ctx context.Context, id string, details domain.UpdateDetails) (acceptance, error) {
	req, err := b.parseRequest(ctx, id, details.RawParameters, details.RawContext)
	if err == nil {
		err = requireAsync(ctx)
	}
	if err != nil {
		return acceptance{}, err
	}
	return b.accept(ctx, id, func(v view, i lifecycle.Instance) (lifecycle.Decision, *templates.Service, error) {
		service, err := b.service(v, req.ServiceID)
		if err != nil {
			return lifecycle.Decision{}, nil, err
		}
		decision, err := lifecycle.Update(i, service, req, v.now)
		return decision, service, err
	})
}
