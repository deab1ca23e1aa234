package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Group is the instances of one service of which the same is true.
type Group struct {
	Service string `json:"service"`
	// Reason quotes no secret.
	Reason    string     `json:"reason"`
	Instances []Affected `json:"instances"`
}

// An Affected instance has the name that its tenant chose, which may hold any character.
type Affected struct {
	InstanceID string `json:"instance_id"`
	Name       string `json:"name"`
}

func (g Group) String() string {
	const listed = 3
	var ids []string
	for _, i := range g.Instances[:min(len(g.Instances), listed)] {
		ids = append(ids, i.InstanceID)
	}
	if more := len(g.Instances) - listed; more > 0 {
		ids = append(ids, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("%s: %s (instances: %s)", g.Service, g.Reason, strings.Join(ids, ", "))
}

func addTo(groups *[]Group, svc, reason string, instance Affected) {
	n := slices.IndexFunc(*groups, func(g Group) bool { return g.Service == svc && g.Reason == reason })
	if n < 0 {
		n, *groups = len(*groups), append(*groups, Group{Service: svc, Reason: reason})
	}
	(*groups)[n].Instances = append((*groups)[n].Instances, instance)
}

// running lists the instances that exist or are on their way, by id, and the errors of those that cannot be read.
func running(v fleet.View) (instances []lifecycle.Instance, unreadable []lifecycle.Unreadable, err error) {
	list, err := v.List()
	for _, i := range list.Instances {
		rec := i.Record
		if i, err := v.WithActual(i); err != nil {
			list.Unreadable = append(list.Unreadable, lifecycle.Unreadable{InstanceID: rec.InstanceID, Service: rec.Service, Err: err})
		} else if state := i.State(v.Now); state != lifecycle.Deleted && state != lifecycle.Deleting && state != lifecycle.CreateFailed {
			instances = append(instances, i)
		}
	}
	slices.SortFunc(instances, func(a, b lifecycle.Instance) int { return strings.Compare(a.Record.InstanceID, b.Record.InstanceID) })
	return instances, list.Unreadable, err
}

// stranded judges the instances of the view live by the service files and models of the view next.
func (k Checker) stranded(live, next fleet.View) ([]Group, error) {
	groups := []Group{}
	catalog, err := next.Reader.Catalog(next.Models)
	if err != nil {
		return nil, err
	}
	instances, unreadable, err := running(live)
	j := judge{Checker: k, next: next, catalog: catalog, needs: map[[3]string]needs{}}
	for _, i := range instances {
		current := i.Running(live.Now)
		for _, reason := range j.reasons(i, current) {
			addTo(&groups, i.Record.Service, reason, Affected{i.Record.InstanceID, current.Name})
		}
	}
	for _, u := range unreadable {
		addTo(&groups, cmp.Or(u.Service, "any service"), "some records cannot be read, so those instances were not judged: run `epoq doctor`", Affected{InstanceID: cmp.Or(u.InstanceID, u.Deployment, "unknown")})
	}
	return groups, err
}

type judge struct {
	Checker
	next    fleet.View
	catalog *service.Catalog
	needs   map[[3]string]needs // by service, model and plan
}

// needs are what all instances of one plan and version have in common.
type needs struct {
	reasons []string
	// parameters are the paths that the credentials use.
	parameters []string
}

// reasons returns why an instance could not be bound, changed, upgraded or deleted.
func (j judge) reasons(i lifecycle.Instance, current record.Values) []string {
	rec := i.Record
	svc := j.next.Reader.WithVersions(j.next.Templates, j.catalog.ByID(rec.ServiceID))
	switch {
	case svc == nil && j.catalog.Named(rec.Service) != nil:
		return []string{fmt.Sprintf("catalog.id is no longer %s, so instances cannot be bound or changed, and Cloud Foundry refuses the catalog; restore it", rec.ServiceID)}
	case svc == nil:
		return []string{"the service file is gone or broken, so instances cannot be bound or changed; keep it until the last is deleted"}
	case svc.Name != rec.Service:
		return []string{fmt.Sprintf("the service file is now named %s, and rollouts, frozen versions and the configuration go by its name; restore that", svc.Name)}
	case i.Adopted && rec.Deployment != svc.Prefix()+rec.InstanceID:
		return []string{"alias or separator has changed, so instances that COAB made and that have no record yet would vanish; restore it"}
	case svc.Hosted() != rec.Hosted():
		return []string{"the service has gained or lost its model, so no update of its instances is accepted; make that a new service"}
	}
	key := [3]string{svc.Name, current.Frozen + " " + current.Linked, current.PlanID}
	common, known := j.needs[key]
	if !known {
		common = j.needsOf(svc, rec, current)
		j.needs[key] = common
	}
	reasons := slices.Clone(common.reasons)
	schemas, _ := svc.SchemasFor(current)
	for _, path := range common.parameters {
		if _, has := params.At(schemas.Instance.Create.Fill(current.Parameters), path); !has {
			reasons = append(reasons, fmt.Sprintf("the credentials use ((parameters.%s)), which some instances lack, so binding them fails", path))
		}
	}
	own, _ := svc.For(current)
	onlyInOlderVersion := own.NestedBroker != nil && svc.NestedBroker == nil
	if onlyInOlderVersion && j.Bindings.Brokers[svc.Name] == nil {
		reasons = append(reasons, "older versions have a nested broker: keep its login under nested_brokers in the configuration")
	}
	return append(reasons, planReasons(svc, current)...)
}

func (j judge) needsOf(svc *service.Service, rec *record.Record, current record.Values) (n needs) {
	if rec.Hosted() {
		return n
	}
	model, err := j.next.Reader.Model(j.next.Templates, j.next.Models, svc, current)
	if err != nil {
		return needs{reasons: []string{"instances cannot be changed, since their model cannot be read: " + err.Error()}}
	}
	own, frozen := svc.For(current)
	for _, name := range own.BindingVariables() {
		if path, isParameter := strings.CutPrefix(name, "parameters."); isParameter && own.Bindable(current.PlanID) && !slices.Contains(n.parameters, path) {
			n.parameters = append(n.parameters, path)
		}
	}
	// A version that was frozen with its files alone goes by today's template, which may be ahead of those.
	if current.Frozen == "" || frozen || own.Credentials == nil {
		return n
	}
	sample := &record.Record{InstanceID: rec.InstanceID, Deployment: rec.Deployment, Director: rec.Director, Desired: current}
	supplied, _ := deployed.Supplied(own, model, sample) // then every name is looked for
	files := render.Files(model, sample)
	for _, name := range deployed.FromCredHub(own, supplied) {
		if plan := svc.Plan(current.PlanID); (plan == nil || plan.Version() != current.Version) && files.Use(model.Manifest, name) == "" {
			n.reasons = append(n.reasons, fmt.Sprintf("the credentials use ((%s)), which the model of version %s lacks, so binding its instances may fail; upgrade them first", name, current.Version))
		}
	}
	return n
}

func planReasons(svc *service.Service, current record.Values) []string {
	plan := svc.Plan(current.PlanID)
	if plan == nil && current.PlanID == "" { // COAB's oldest files name none
		return nil
	}
	if plan == nil {
		name, limits := current.PlanID, "no upgrade reaches its instances, and their parameters cannot be changed"
		if own, frozen := svc.For(current); frozen {
			name, limits = own.Plan(current.PlanID).Name, "no upgrade reaches its instances"
		}
		advice := "move them to another plan"
		if slices.ContainsFunc(svc.Catalog.Plans, func(other service.Plan) bool { return other.Name == name }) {
			advice = "restore its id " + current.PlanID
		} else if len(svc.Targets(current.PlanID)) == 0 {
			advice = "set catalog.plan_updateable, or they cannot leave it either"
		}
		return []string{fmt.Sprintf("the plan %s is not in the catalog, so %s; %s", name, limits, advice)}
	}
	if svc.Misses(plan, current.Version) {
		return []string{fmt.Sprintf("instances have version %s, the catalog's %q is not higher, and versions never go down; give the change a higher one", current.Version, plan.Version())}
	}
	schemas, _ := svc.SchemasFor(svc.AtVersion(current, plan.Version()))
	create := schemas.Instance.Create
	if refused, ok := errors.AsType[*service.SchemaError](create.Validate(create.Fill(current.Parameters))); ok {
		return []string{fmt.Sprintf("the schema of the plan %s refuses %s, so instances are left behind until their tenants change that", plan.Name, refused.Keys())}
	}
	return nil
}
