package instances

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Provision accepts a PUT.
func (c *Controller) Provision(ctx context.Context, req lifecycle.Request) (Accepted, error) {
	if err := c.refuseTaken(ctx, req.InstanceID); err != nil {
		return Accepted{}, err
	}
	return c.withBackup(ctx, func(backupID string) (Accepted, error) { return c.acceptChange(ctx, req, c.provisioner(req, backupID)) })
}

// provisioner decides a PUT. backupID is for a copy, and empty until the store has been asked.
func (c *Controller) provisioner(asked lifecycle.Request, backupID string) Decider {
	return func(v fleet.View, i lifecycle.Instance, sealer *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
		svc, err := v.Service(asked.ServiceID)
		if err != nil {
			return lifecycle.Decision{}, nil, err
		}
		req, err := lifecycle.WithCopyOf(asked, svc)
		if err != nil {
			return lifecycle.Decision{}, nil, err
		}
		if i.Record == nil { // a pipeline's report may outlast a record, and the epoq must be above it
			if i.Actual, err = v.Reader.Actual(v.Secrets, svc.DeploymentName(req.InstanceID)); err != nil {
				return lifecycle.Decision{}, nil, err
			}
		}
		placed := req
		var noDirector error
		placed.Director, noDirector = chooseDirector(v, i, svc, req)
		i = sealer.Instance(i, svc)
		sealed, err := sealer.Request(placed, i, svc, v.Now)
		if err != nil {
			return lifecycle.Decision{}, nil, err
		}
		sealed.Owner, sealed.Facts = v.Caller.Platform, c.facts(v, i, svc)
		decision, err := lifecycle.Provision(i, svc.OfferedTo(sealed.Owner), sealed, v.Now)
		if err != nil || decision.Write == lifecycle.Nothing {
			return decision, svc, err
		}
		decision.Record.PlaceOn(placed.Director)
		err = checkName(v, decision.Record, svc)
		if err == nil && i.Record == nil {
			err = checkVacant(v, decision.Record)
		}
		if err == nil {
			err = attach(v, decision.Record, svc)
		}
		if err == nil {
			err = makeCopy(v, decision, svc, backupID)
		}
		return decision, svc, cmp.Or(err, noDirector) // last, or it would tell of a parent that is out of the tenant's reach
	}
}

// checkName refuses a deployment name that an instance of another service could
// get, as with the prefixes "db-" and "db-ha-".
func checkName(v fleet.View, rec *record.Record, svc *service.Service) error {
	catalog, err := v.Catalog()
	if err == nil && slices.ContainsFunc(catalog.Services, func(other *service.Service) bool {
		return len(other.Prefix()) > len(svc.Prefix()) && strings.HasPrefix(rec.Deployment, other.Prefix())
	}) {
		return lifecycle.Refuse(lifecycle.Conflict, "This id would give a deployment's name that belongs to another service. Choose another id.")
	}
	return err
}

// checkVacant refuses to take over what another platform, another broker or nobody known has made.
func checkVacant(v fleet.View, rec *record.Record) error {
	foreign, err := v.Reader.Record(v.Templates, rec.InstanceID)
	if err != nil {
		return err
	}
	occupied, err := v.Reader.Occupied(v.Templates, v.Secrets, rec.Deployment)
	if err == nil && (occupied || foreign != nil || v.KnownLost(rec.InstanceID) != nil) {
		return lifecycle.Refuse(lifecycle.Conflict, "This id is in use elsewhere. Choose another id.")
	}
	return err
}
