package foundation

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"
)

type catalogOffering struct {
	ID, Name, Description string
	Tags, Requires        []string
	Metadata              object
	Bindable              bool
	PlanUpdateable        bool             `json:"plan_updateable"`
	InstancesRetrievable  bool             `json:"instances_retrievable"`
	BindingsRetrievable   bool             `json:"bindings_retrievable"`
	AllowContextUpdates   bool             `json:"allow_context_updates"`
	DashboardClient       *dashboardClient `json:"dashboard_client"`
	Plans                 []catalogPlan
}

type catalogPlan struct {
	ID, Name, Description  string
	Metadata               object
	Free, Bindable         *bool
	PlanUpdateable         *bool           `json:"plan_updateable"`
	MaximumPollingDuration *int            `json:"maximum_polling_duration"`
	MaintenanceInfo        maintenanceInfo `json:"maintenance_info"`
	Schemas                map[string]map[string]struct{ Parameters object }
}

type maintenanceInfo struct {
	Version     string `json:"version,omitempty"`
	Description string `json:"description,omitempty"`
}

type offering struct {
	catalogOffering
	guid   string
	broker *broker
	active bool
}

type plan struct {
	catalogPlan
	guid     string
	offering *offering
	active   bool
}

// readCatalog makes a broker's offerings and plans those of its catalog. A plan that has
// left the catalog stays, inactive, while it has instances.
func (f *Foundation) readCatalog(j *job, b *broker, at registration) error {
	catalog, err := f.call(at, f.Client(), http.MethodGet, "/v2/catalog", nil)
	if err == nil {
		err = validate(catalog.Services)
	}
	if err == nil {
		err = f.checkNames(b, catalog.Services)
	}
	if err != nil {
		return err
	}
	b.hasCatalog = true
	for _, o := range f.offerings {
		o.active = o.active && o.broker != b
	}
	for _, p := range f.plans {
		p.active = p.active && p.offering.broker != b
	}
	for _, service := range catalog.Services {
		f.keepOffering(b, service)
	}
	f.plans = slices.DeleteFunc(f.plans, func(p *plan) bool {
		return !p.active && find(f.instances, func(i *instance) bool { return i.plan == p }) == nil
	})
	f.offerings = slices.DeleteFunc(f.offerings, func(o *offering) bool {
		return find(f.plans, func(p *plan) bool { return p.offering == o }) == nil
	})
	for _, p := range f.plans {
		if !p.active && p.offering.broker == b {
			j.warnings = append(j.warnings, object{"detail": fmt.Sprintf("The plan %s of %s has left the catalog and has instances, so it was deactivated.", p.Name, p.offering.Name)})
		}
	}
	return nil
}

func validate(services []catalogOffering) error {
	if len(services) == 0 {
		return errors.New("the service broker's catalog is invalid: it must provide at least one service")
	}
	for _, service := range services {
		for _, p := range service.Plans {
			for _, actions := range p.Schemas {
				for _, schema := range actions {
					if schema.Parameters != nil && !isDraft4(schema.Parameters["$schema"]) {
						return fmt.Errorf("the service broker's catalog is invalid: a schema of the plan %s is not of draft-04", p.Name)
					}
				}
			}
		}
	}
	return nil
}

func isDraft4(declared any) bool {
	const address = "http://json-schema.org/draft-04/schema"
	return declared == address || declared == address+"#"
}

func (f *Foundation) keepOffering(b *broker, service catalogOffering) {
	o := find(f.offerings, func(o *offering) bool { return o.broker == b && o.ID == service.ID })
	if o == nil {
		o = &offering{guid: uuid.NewString(), broker: b}
		f.offerings = append(f.offerings, o)
	}
	o.catalogOffering, o.active = service, true
	o.Name = strings.TrimSpace(o.Name)
	for _, entry := range service.Plans {
		p := find(f.plans, func(p *plan) bool { return p.offering == o && p.ID == entry.ID })
		if p == nil {
			p = &plan{guid: uuid.NewString(), offering: o}
			f.plans = append(f.plans, p)
		}
		p.catalogPlan, p.active = entry, true
		p.Name = strings.TrimSpace(p.Name)
	}
}

func orEmpty(o object) object {
	if o == nil {
		return object{}
	}
	return o
}

func (o *offering) describe() object {
	return object{
		"guid": o.guid, "name": o.Name, "description": o.Description, "available": o.active,
		"tags": append([]string{}, o.Tags...), "requires": append([]string{}, o.Requires...),
		"broker_catalog": object{"id": o.ID, "metadata": orEmpty(o.Metadata), "features": object{
			"plan_updateable": o.PlanUpdateable, "bindable": o.Bindable, "instances_retrievable": o.InstancesRetrievable,
			"bindings_retrievable": o.BindingsRetrievable, "allow_context_updates": o.AllowContextUpdates,
		}},
		"relationships": object{"service_broker": related(o.broker.guid)},
	}
}

func (p *plan) free() bool { return p.Free == nil || *p.Free }

func (p *plan) describe() object {
	schema := func(resource, action string) object {
		return object{"parameters": orEmpty(p.Schemas[resource][action].Parameters)}
	}
	return object{
		"guid": p.guid, "name": p.Name, "description": p.Description, "available": p.active, "visibility_type": "admin",
		"free": p.free(), "maintenance_info": p.MaintenanceInfo,
		"broker_catalog": object{"id": p.ID, "metadata": orEmpty(p.Metadata), "maximum_polling_duration": p.MaximumPollingDuration, "features": object{
			"bindable": cmp.Or(p.Bindable, &p.offering.Bindable), "plan_updateable": cmp.Or(p.PlanUpdateable, &p.offering.PlanUpdateable),
		}},
		"schemas": object{
			"service_instance": object{"create": schema("service_instance", "create"), "update": schema("service_instance", "update")},
			"service_binding":  object{"create": schema("service_binding", "create")},
		},
		"relationships": object{"service_offering": related(p.offering.guid)},
	}
}

func (f *Foundation) listOfferings(w http.ResponseWriter, r *http.Request) {
	writePage(f, w, r, f.offerings, (*offering).describe, map[string]func(*offering) string{
		"service_broker_guids": func(o *offering) string { return o.broker.guid },
	})
}

func (f *Foundation) listPlans(w http.ResponseWriter, r *http.Request) {
	writePage(f, w, r, f.plans, (*plan).describe, map[string]func(*plan) string{
		"service_broker_guids": func(p *plan) string { return p.offering.broker.guid },
	})
}
