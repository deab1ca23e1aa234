package instances

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// Fetched is what a tenant is told of an instance: the applied values without
// their secrets, and with the plan as the platform knows it.
type Fetched struct {
	record.Values
	ServiceID, Dashboard string
}

// Fetch answers a GET.
func (c *Controller) Fetch(ctx context.Context, id string) (Fetched, error) {
	v, i, err := c.Fleet.LookUp(ctx, id, lifecycle.Fetch)
	if err != nil {
		return Fetched{}, err
	}
	fetched := Fetched{Values: i.Running(v.Now), ServiceID: i.Record.ServiceID}
	svc := v.ServiceOf(i.Record)
	if svc != nil {
		fetched.Dashboard = v.DashboardOf(svc, i.Record, fetched.Values)
	}
	fetched.Parameters = params.WithoutSecrets(fetched.Parameters, svc.SecretPaths(fetched.Parameters, i.Record.AllValues()...))
	fetched.PlanID = i.ToldPlan(v.Now)
	return fetched, nil
}
