package cloudfoundry

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/templates/service"
)

// dashboardsKey is the annotation of a registration that stands for its catalog's dashboard
// clients, the one part that the API does not show. It is stored only if the catalog is read.
const dashboardsKey = "epoq-dashboard-clients"

// dashboards returns a digest of the dashboard clients, or "" if there is none.
// It leaves out their secrets, since auditors can read annotations.
func dashboards(served []service.Offering) string {
	var clients []byte
	for _, offering := range served {
		if client := offering.DashboardClient; client != nil {
			clients = fmt.Appendf(clients, "%q %q %q\n", offering.ID, client.ID, client.RedirectURI)
		}
	}
	if clients == nil {
		return ""
	}
	sum := sha256.Sum256(clients)
	return hex.EncodeToString(sum[:8])
}

func annotated(served []service.Offering) cloudcontroller.Metadata {
	return cloudcontroller.Metadata{Annotations: map[string]string{dashboardsKey: dashboards(served)}}
}

// differences says, in a phrase each, how Cloud Controller's copy differs from the catalog that it is served.
func differences(served []service.Offering, held []cloudcontroller.Offering) (found []string) {
	for _, offering := range served {
		n := slices.IndexFunc(held, func(o cloudcontroller.Offering) bool { return o.Catalog.ID == offering.ID && o.Available })
		if n < 0 {
			found = append(found, "it lacks the service "+offering.Name)
			continue
		}
		if fields := unequal(offeringFields(offering, held[n])); fields != "" {
			found = append(found, fmt.Sprintf("the service %s differs in its %s", offering.Name, fields))
		}
		found = append(found, planDifferences(offering, held[n].Plans)...)
	}
	for _, o := range held {
		if o.Available && !slices.ContainsFunc(served, func(offering service.Offering) bool { return offering.ID == o.Catalog.ID }) {
			found = append(found, "it still offers the service "+o.Name)
		}
	}
	return found
}

func planDifferences(offering service.Offering, held []cloudcontroller.Plan) (found []string) {
	for _, plan := range offering.Plans {
		n := slices.IndexFunc(held, func(p cloudcontroller.Plan) bool { return p.Catalog.ID == plan.ID && p.Available })
		name := fmt.Sprintf("the plan %s of %s", plan.Name, offering.Name)
		if n < 0 {
			found = append(found, "it lacks "+name)
		} else if version := held[n].MaintenanceInfo.Version; version != plan.Version() {
			found = append(found, fmt.Sprintf("%s has %s and not %s", name, versionName(version), versionName(plan.Version())))
		} else if fields := unequal(planFields(offering, plan, held[n])); fields != "" {
			found = append(found, fmt.Sprintf("%s differs in its %s", name, fields))
		}
	}
	for _, p := range held {
		if p.Available && !slices.ContainsFunc(offering.Plans, func(plan service.Plan) bool { return plan.ID == p.Catalog.ID }) {
			found = append(found, fmt.Sprintf("it still offers the plan %s of %s", p.Name, offering.Name))
		}
	}
	return found
}

func versionName(version string) string {
	if version == "" {
		return "no version"
	}
	return "version " + version
}

// offeringFields says of each field whether both sides have the same.
func offeringFields(served service.Offering, held cloudcontroller.Offering) map[string]bool {
	fields := map[string]bool{
		"name":        served.Name == held.Name,
		"description": served.Description == held.Description,
		"tags":        slices.Equal(served.Tags, held.Tags),
		"requires":    slices.Equal(served.Requires, held.Requires),
		"metadata":    sameJSON(served.Metadata, held.Catalog.Metadata),
	}
	for name, value := range map[string]*bool{
		"bindable": served.Bindable, "plan_updateable": served.PlanUpdateable, "allow_context_updates": served.AllowContextUpdates,
		"instances_retrievable": served.InstancesRetrievable, "bindings_retrievable": served.BindingsRetrievable,
	} {
		fields[name] = (value != nil && *value) == held.Catalog.Features[name]
	}
	return fields
}

func planFields(offering service.Offering, served service.Plan, held cloudcontroller.Plan) map[string]bool {
	schemas := viaJSON[map[string]map[string]cloudcontroller.Schema](served.Schemas)
	sameSchema := func(resource, action string) bool {
		return sameJSON(schemas[resource][action].Parameters, held.Schemas[resource][action].Parameters)
	}
	return map[string]bool{
		"name":                     served.Name == held.Name,
		"description":              served.Description == held.Description,
		"free":                     *cmp.Or(served.Free, new(true)) == held.Free,
		"bindable":                 *cmp.Or(served.Bindable, offering.Bindable) == held.Catalog.Features["bindable"],
		"plan_updateable":          *cmp.Or(served.PlanUpdateable, offering.PlanUpdateable) == held.Catalog.Features["plan_updateable"],
		"maximum_polling_duration": int(served.MaximumPollingDuration) == held.Catalog.MaximumPollingDuration,
		"maintenance_info":         cmp.Or(served.MaintenanceInfo, &service.MaintenanceInfo{}).Description == held.MaintenanceInfo.Description,
		"metadata":                 sameJSON(served.Metadata, held.Catalog.Metadata),
		"schemas":                  sameSchema("service_instance", "create") && sameSchema("service_instance", "update") && sameSchema("service_binding", "create"),
	}
}

// unequal lists the fields that are not the same.
func unequal(same map[string]bool) string {
	return strings.Join(slices.DeleteFunc(slices.Sorted(maps.Keys(same)), func(name string) bool { return same[name] }), ", ")
}

// sameJSON takes an absent object for an empty one, as Cloud Controller does.
func sameJSON(served, held map[string]any) bool {
	return len(served)+len(held) == 0 || reflect.DeepEqual(viaJSON[map[string]any](served), held)
}

// viaJSON returns a part of the catalog as a client of the API would read it.
func viaJSON[T any](part any) (read T) {
	data, _ := json.Marshal(part) // a catalog holds only JSON's types
	_ = json.Unmarshal(data, &read)
	return read
}

// summary joins the first few differences.
func summary(differences []string) string {
	const most = 4
	if more := len(differences) - most; more > 0 {
		differences = append(differences[:most:most], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(differences, "; ")
}
