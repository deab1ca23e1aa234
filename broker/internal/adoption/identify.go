package adoption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/cloudfoundry"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

// identify finds whose the deployment is, and on which plan. The manifest tells neither.
func (d *deployment) identify(ctx context.Context) error {
	req := lifecycle.Request{InstanceID: d.InstanceID, ServiceID: d.service.Catalog.ID, Organization: d.Organization, Space: d.Space, Owner: d.Platform}
	if d.Order.Plan != "" {
		n := slices.IndexFunc(d.service.Catalog.Plans, func(p service.Plan) bool { return p.Name == d.Order.Plan || p.ID == d.Order.Plan })
		if n < 0 {
			return fmt.Errorf("the service has no plan with the name or id %.100q", d.Order.Plan)
		}
		req.PlanID = d.service.Catalog.Plans[n].ID
	}
	entry, err := d.directory.Find(ctx, d.InstanceID)
	if err == nil && entry != nil {
		err = takeEntry(&req, entry)
	}
	if err != nil {
		return err
	}
	if rec := d.instance.Record; rec != nil {
		req.PlanID, req.Owner = cmp.Or(req.PlanID, rec.Desired.PlanID), cmp.Or(req.Owner, rec.Owner)
		req.Organization, req.Space = cmp.Or(req.Organization, rec.Organization), cmp.Or(req.Space, rec.Space)
	}
	if req.PlanID == "" || req.Organization == "" || req.Space == "" {
		return errors.New("no Cloud Controller in the configuration has its id: give --plan, --org and --space")
	}
	plan := d.service.Plan(req.PlanID)
	if plan == nil {
		return fmt.Errorf("its plan has the id %.100q, which the service file lacks", req.PlanID)
	}
	if req.Owner, err = d.ownerAmongLogins(req.Owner); err != nil {
		return err
	}
	d.Plan, d.adoption.Request = plan.Name, req
	return nil
}

// takeEntry goes by Cloud Controller, and refuses flags that say otherwise.
func takeEntry(req *lifecycle.Request, entry *cloudfoundry.Entry) error {
	if entry.PlanID == "" {
		return fmt.Errorf("the Cloud Controller of %s has it under another service or broker", entry.Platform)
	}
	if entry.Busy {
		return fmt.Errorf("the Cloud Controller of %s is waiting for an operation on it to end", entry.Platform)
	}
	for _, fact := range []struct {
		flag  string
		given *string
		known string
	}{
		{"--plan", &req.PlanID, entry.PlanID}, {"--org", &req.Organization, entry.Organization},
		{"--space", &req.Space, entry.Space}, {"--platform", &req.Owner, entry.Platform},
	} {
		if *fact.given != "" && *fact.given != fact.known {
			return fmt.Errorf("the Cloud Controller of %s has %s for it, which is not what %s says", entry.Platform, fact.known, fact.flag)
		}
		*fact.given = fact.known
	}
	req.Platform, req.Name = "cloudfoundry", entry.Name
	req.Context = map[string]any{"platform": req.Platform, "organization_guid": req.Organization, "space_guid": req.Space, "instance_name": req.Name}
	return nil
}

func (d *deployment) ownerAmongLogins(owner string) (string, error) {
	names := slices.Compact(slices.Sorted(slices.Values(d.Fleet.Platforms)))
	switch {
	case len(names) == 0, slices.Contains(names, owner): // a pipeline's configuration has no logins
		return owner, nil
	case owner == "" && len(names) == 1:
		return names[0], nil
	}
	return "", fmt.Errorf("give --platform the name of its platform's login: one of %s", strings.Join(names, ", "))
}
