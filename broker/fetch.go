package broker

import (
	"context"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/templates"
)

func (o osb) GetInstance(ctx context.Context, id string, _ domain.FetchInstanceDetails) (domain.GetInstanceDetailsSpec, error) {
	v, i, err := o.lookUp(ctx, id, lifecycle.Fetch)
	if err != nil {
		return domain.GetInstanceDetailsSpec{}, failure(ctx, err)
	}
	values := i.Current(v.now)
	spec := domain.GetInstanceDetailsSpec{ServiceID: i.Record.ServiceID, PlanID: values.PlanID, Parameters: values.Parameters}
	if service := o.serviceOf(v, i.Record); service != nil {
		spec.DashboardURL = service.Dashboard(i.Record, values)
	}
	if values.Version != "" {
		exchangeOf(ctx).extra.MaintenanceInfo = &templates.MaintenanceInfo{Version: values.Version}
	}
	return spec, nil
}

// lookUp returns an instance whose state allows a request that commits nothing.
// It reads git afresh, because the platform asks any replica straight after a
// success. When git is down it answers from memory, but never refuses from there.
func (b *Broker) lookUp(ctx context.Context, id string, allows func(lifecycle.State) error) (view, lifecycle.Instance, error) {
	v, err := b.best(ctx)
	if err != nil {
		return view{}, lifecycle.Instance{}, err
	}
	i, err := b.instanceWithValues(v, id)
	if err == nil {
		if err = allows(i.State(v.now)); err != nil {
			err = v.unless(err)
		}
	}
	return v, i, err
}
