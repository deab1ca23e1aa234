package foundation

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// The methods in this file stand for the cf commands of a developer.

const developerGUID = "6e8f0a12-3b45-4c67-a890-d1e2f3a4b5c6"

// An Instance is what Cloud Controller knows of a service instance.
type Instance struct {
	GUID, Name string
	// Offering and Plan are names.
	Offering, Plan   string
	Version          string
	UpgradeAvailable bool
	// LastOperation is its type and state, such as "update in progress".
	LastOperation string
	DashboardURL  string
	Bindings      int
}

// Instance is `cf service`. It reports whether there is such an instance.
func (f *Foundation) Instance(guid string) (Instance, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := f.instance(guid)
	if i == nil {
		return Instance{}, false
	}
	return Instance{
		GUID: i.guid, Name: i.name, Offering: i.plan.offering.Name, Plan: i.plan.Name,
		Version: i.version, UpgradeAvailable: i.upgradeAvailable(), LastOperation: i.operation + " " + i.state, DashboardURL: i.dashboard,
		Bindings: len(i.bindings),
	}, true
}

// Offers is `cf marketplace`: it reports whether a plan is available, at a version.
func (f *Foundation) Offers(offering, plan, version string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.available(offering, plan)
	return p != nil && p.MaintenanceInfo.Version == version
}

func (f *Foundation) available(offering, name string) *plan {
	return find(f.plans, func(p *plan) bool {
		return p.active && strings.EqualFold(p.offering.Name, offering) && strings.EqualFold(p.Name, name)
	})
}

// await runs start under the lock, and waits for the job that it returns, if any.
func (f *Foundation) await(ctx context.Context, start func() (*job, *refusal)) error {
	f.mu.Lock()
	j, refused := start()
	f.mu.Unlock()
	if refused != nil {
		return refused
	} else if j == nil {
		return nil
	}
	select {
	case <-j.done:
		return j.failure
	case <-ctx.Done():
		return fmt.Errorf("waiting for %s: %w", j.operation, ctx.Err())
	}
}

// Create is `cf create-service --wait`, with the GUID, Name, Offering and Plan of an Instance.
// parameters may be nil.
func (f *Foundation) Create(ctx context.Context, wanted Instance, parameters json.RawMessage) error {
	return f.await(ctx, func() (*job, *refusal) {
		p := f.available(wanted.Offering, wanted.Plan)
		if p == nil || f.instance(wanted.GUID) != nil {
			return nil, unprocessable("The plan does not exist, or the instance does.")
		}
		if b := p.offering.broker; b.synchronizing || !b.hasCatalog {
			return nil, unprocessable("The service instance cannot be created because there is an operation in progress for the service broker.")
		}
		if err := f.checkQuotas(len(f.instances)+1, p); err != nil {
			return nil, unprocessable(err.Error())
		}
		i := &instance{guid: wanted.GUID, name: wanted.Name, plan: p, version: p.MaintenanceInfo.Version}
		f.instances = append(f.instances, i)
		body := object{"service_id": p.offering.ID, "plan_id": p.ID, "organization_guid": organizationGUID, "space_guid": spaceGUID, "context": f.contextOf(i.name)}
		if parameters != nil {
			body["parameters"] = parameters
		}
		if i.version != "" {
			body["maintenance_info"] = p.MaintenanceInfo
		}
		return f.operate(i, "create", func(j *job) error {
			status, err := f.follow(j, i, developerGUID, http.MethodPut, body)
			if status == 0 || status >= http.StatusInternalServerError {
				f.mitigateOrphan(i)
			}
			return err
		}), nil
	})
}

// mitigateOrphan deletes what a create with no clear answer may have left. The instance stays, as failed.
func (f *Foundation) mitigateOrphan(i *instance) {
	// Whatever the answer, the tenant hears only of the create.
	_, _ = f.call(i.plan.offering.broker.registration, developerGUID, http.MethodDelete, i.path()+"?accepts_incomplete=true&"+i.ids(), nil)
}

// Update is `cf update-service --wait`, or with a Name `cf rename-service`.
func (f *Foundation) Update(ctx context.Context, guid string, change Change) error {
	return f.await(ctx, func() (*job, *refusal) { return f.update(guid, change, developerGUID) })
}

// Rename is `cf rename-org` and `cf rename-space`. A broker sees the names with its next request.
func (f *Foundation) Rename(organization, space string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.organizationName, f.spaceName = organization, space
}

// Upgrade is `cf upgrade-service --wait`, which sends nothing if the instance has its plan's version.
func (f *Foundation) Upgrade(ctx context.Context, guid string) error {
	return f.await(ctx, func() (*job, *refusal) {
		i, refused := f.idle(guid)
		if refused != nil {
			return nil, refused
		}
		if !i.upgradeAvailable() {
			return nil, nil
		}
		return f.update(guid, Change{Version: i.plan.MaintenanceInfo.Version}, developerGUID)
	})
}

// Delete is `cf delete-service --wait`. The bindings go first, and stay gone if the broker then refuses.
func (f *Foundation) Delete(ctx context.Context, guid string) error {
	return f.await(ctx, func() (*job, *refusal) {
		i, refused := f.idle(guid)
		if refused != nil {
			return nil, refused
		}
		return f.operate(i, "delete", func(j *job) error {
			if err := f.unbindAll(i); err != nil {
				return err
			}
			_, err := f.follow(j, i, developerGUID, http.MethodDelete, nil)
			if err == nil {
				f.forget(guid)
			}
			return err
		}), nil
	})
}

// unbindAll asks the broker once for each binding.
func (f *Foundation) unbindAll(i *instance) (err error) {
	for _, id := range slices.Clone(i.bindings) {
		a, refused := f.call(i.plan.offering.broker.registration, developerGUID, http.MethodDelete, i.path()+"/service_bindings/"+id+"?"+i.ids(), nil)
		if refused != nil && a.status != http.StatusGone {
			err = refused
			continue
		}
		i.bindings = slices.DeleteFunc(i.bindings, func(other string) bool { return other == id })
	}
	return err
}

// Purge is `cf purge-service-instance`, of which the broker hears nothing.
func (f *Foundation) Purge(guid string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.forget(guid)
}

func (f *Foundation) forget(guid string) {
	f.instances = slices.DeleteFunc(f.instances, func(i *instance) bool { return i.guid == guid })
}

// Bind is `cf bind-service` for a new app, and returns the credentials. The broker is asked once.
func (f *Foundation) Bind(guid string) (json.RawMessage, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i, refused := f.idle(guid)
	if refused != nil {
		return nil, refused
	}
	app, id := uuid.NewString(), uuid.NewString()
	bound, err := f.call(i.plan.offering.broker.registration, developerGUID, http.MethodPut, i.path()+"/service_bindings/"+id, object{
		"service_id": i.plan.offering.ID, "plan_id": i.plan.ID, "app_guid": app,
		"bind_resource": object{"app_guid": app, "space_guid": spaceGUID}, "context": f.contextOf(i.name),
	})
	if err == nil {
		i.bindings = append(i.bindings, id)
	}
	return bound.Credentials, err
}
