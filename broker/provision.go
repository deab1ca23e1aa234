package broker

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/pivotal-cf/brokerapi/v11/domain"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/templates"
)

func (o osb) Provision(ctx context.Context, id string, details domain.ProvisionDetails, _ bool) (domain.ProvisionedServiceSpec, error) {
	accepted, err := o.provision(ctx, id, details)
	return domain.ProvisionedServiceSpec{
		IsAsync:       accepted.Async,
		AlreadyExists: !accepted.Async,
		OperationData: accepted.operation(),
		DashboardURL:  accepted.dashboard,
	}, failure(ctx, err)
}

func (b *Broker) provision(ctx context.Context, id string, details domain.ProvisionDetails) (acceptance, error) {
	req, err := b.parseRequest(ctx, id, details.RawParameters, details.RawContext)
	if err != nil {
		return acceptance{}, err
	}
	if req.Space == "" || req.Organization == "" && req.Platform != "kubernetes" {
		return acceptance{}, lifecycle.Refuse(http.StatusBadRequest, "The fields organization_guid and space_guid are required.")
	}
	if err := requireAsync(ctx); err != nil {
		return acceptance{}, err
	}
	return b.accept(ctx, id, func(v view, i lifecycle.Instance) (lifecycle.Decision, *templates.Service, error) {
		service, err := b.service(v, req.ServiceID)
		if err != nil {
			return lifecycle.Decision{}, nil, err
		}
		if i.Record == nil { // a pipeline's report may outlast a record, and the epoq must be above it
			if i.Actual, err = b.reader.Actual(v.secrets, service.DeploymentName(id)); err != nil {
				return lifecycle.Decision{}, nil, err
			}
		}
		decision, err := lifecycle.Provision(i, service, req, v.now)
		if err == nil && decision.Write != lifecycle.Nothing {
			err = b.checkName(v, decision.Record, service)
		}
		if err == nil && i.Record == nil {
			err = b.checkVacant(v, decision.Record)
		}
		if err == nil && decision.Write != lifecycle.Nothing {
			err = b.attach(v, decision.Record, service)
		}
		return decision, service, err
	})
}

// checkName refuses a deployment name that an instance of another service could
// get, as with the prefixes "db-" and "db-ha-".
func (b *Broker) checkName(v view, record *templates.Record, service *templates.Service) error {
	catalog, err := b.catalog(v)
	if err == nil && slices.ContainsFunc(catalog.Services, func(other *templates.Service) bool {
		return len(other.Prefix()) > len(service.Prefix()) && strings.HasPrefix(record.Deployment, other.Prefix())
	}) {
		return lifecycle.Refuse(http.StatusConflict, "This id would give a deployment's name that belongs to another service. Choose another id.")
	}
	return err
}

// checkVacant refuses to take over what another broker, or nobody known, has made.
func (b *Broker) checkVacant(v view, record *templates.Record) error {
	foreign, err := b.reader.Record(v.templates, record.InstanceID)
	if err != nil {
		return err
	}
	occupied, err := b.reader.Occupied(v.templates, v.secrets, record.Deployment)
	if err == nil && (occupied || foreign != nil) {
		return lifecycle.Refuse(http.StatusConflict, "This id is in use by a deployment that this broker has no record of. Choose another id.")
	}
	return err
}
