package osbapi

import (
	"cmp"
	"context"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/cloudfoundry"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

func (o osb) Provision(ctx context.Context, id string, details domain.ProvisionDetails, _ bool) (spec domain.ProvisionedServiceSpec, _ error) {
	req, err := o.parseRequest(ctx, id, details.RawParameters, details.RawContext)
	if err := cmp.Or(err, requireTenant(req), requireAsync(ctx)); err != nil {
		return spec, failure(ctx, err)
	}
	accepted, err := o.Instances.Provision(ctx, req)
	return domain.ProvisionedServiceSpec{
		IsAsync:       accepted.Async,
		AlreadyExists: !accepted.Async,
		OperationData: accepted.Operation(),
		DashboardURL:  accepted.Dashboard,
	}, failure(ctx, err)
}

func (o osb) Update(ctx context.Context, id string, details domain.UpdateDetails, _ bool) (spec domain.UpdateServiceSpec, _ error) {
	req, err := o.parseRequest(ctx, id, details.RawParameters, details.RawContext)
	if err := cmp.Or(err, requireAsync(ctx)); err != nil {
		return spec, failure(ctx, err)
	}
	if o.CloudFoundry.IsNotice(stateOf(ctx).caller.Platform, req) {
		i, err := o.Instances.Fetch(ctx, id)
		return domain.UpdateServiceSpec{DashboardURL: i.Dashboard}, failure(ctx, cmp.Or(err, cloudfoundry.Confirm(req, i.Version)))
	}
	accepted, err := o.Instances.Update(ctx, req)
	return domain.UpdateServiceSpec{IsAsync: accepted.Async, OperationData: accepted.Operation(), DashboardURL: accepted.Dashboard}, failure(ctx, err)
}

func (o osb) Deprovision(ctx context.Context, id string, details domain.DeprovisionDetails, _ bool) (spec domain.DeprovisionServiceSpec, _ error) {
	if err := requireAsync(ctx); err != nil {
		return spec, failure(ctx, err)
	}
	// The plan is not compared: after a failed update the platform has the old one.
	req := lifecycle.Request{InstanceID: id, ServiceID: details.ServiceID}
	_, req.User = originator(stateOf(ctx).request.Header.Get(identityHeader))
	accepted, err := o.Instances.Deprovision(ctx, req)
	return domain.DeprovisionServiceSpec{IsAsync: true, OperationData: accepted.Operation()}, failure(ctx, err)
}

func (o osb) GetInstance(ctx context.Context, id string, _ domain.FetchInstanceDetails) (domain.GetInstanceDetailsSpec, error) {
	i, err := o.Instances.Fetch(ctx, id)
	if i.Version != "" {
		stateOf(ctx).extra.MaintenanceInfo = &service.MaintenanceInfo{Version: i.Version}
	}
	return domain.GetInstanceDetailsSpec{ServiceID: i.ServiceID, PlanID: i.PlanID, Parameters: i.Parameters, DashboardURL: i.Dashboard}, failure(ctx, err)
}
