package check

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Preview is what a change of service files and models would do. Differences are
// lines that start with "- " or "+ ", and may have tenants' parameters but no secret.
type Preview struct {
	// Errors are those that check finds in the change. With any, the rest may be incomplete.
	Errors []string `json:"errors"`
	// Destructive, LeftBehind and Unversioned are what a reviewer must see first.
	Destructive []Group `json:"destructive"`
	LeftBehind  []Group `json:"left_behind"`
	Unversioned []Group `json:"version_not_raised"`
	// Services are those that differ, by name.
	Services []ServiceChange `json:"services"`
	// Overrides are those that differ, by instance id.
	Overrides []OverrideChange `json:"overrides"`
	// Fleet says that the instances were looked at.
	Fleet bool `json:"fleet"`
}

// A ServiceChange is the difference in one service.
type ServiceChange struct {
	Service string `json:"service"`
	// Catalog is what platforms see, and Settings the rest of the service file.
	Catalog   []string         `json:"catalog"`
	Settings  []string         `json:"settings"`
	Plans     []PlanChange     `json:"plans"`
	Instances []InstanceChange `json:"instances"`
}

// A PlanChange is the difference in the manifest of a new instance, for the plans that share it.
type PlanChange struct {
	Plans      []string `json:"plans"`
	Difference []string `json:"difference"`
}

// An InstanceChange is a difference in the manifest, for the instances that share it.
type InstanceChange struct {
	// AtOnce is set for linked instances. Others change when they are upgraded.
	AtOnce     bool       `json:"at_once"`
	Instances  []Affected `json:"instances"`
	Difference []string   `json:"difference"`
}

// A state is one side of a change: service files and models, and where versions are frozen.
type state struct {
	reader            *templates.Reader
	templates, models fs.FS
}

// Diff compares two copies of the templates repository, unless coa with each plan rendered.
func Diff(base, checkout fs.FS, reader *templates.Reader, deployer lifecycle.Deployer) (Preview, error) {
	return compare(state{reader, base, base}, state{reader.Apart(), base, checkout}, deployer, false)
}

// compare has fleet set if the frozen versions are the true ones. Otherwise any version may be in use.
func compare(from, to state, deployer lifecycle.Deployer, fleet bool) (Preview, error) {
	p := Preview{Destructive: []Group{}, LeftBehind: []Group{}, Unversioned: []Group{}, Services: []ServiceChange{}, Fleet: fleet}
	c := examination{reader: to.reader, templates: to.templates, models: to.models, deployer: deployer}
	_, checkErr := c.run()
	c.overrides()
	before, beforeErr := from.reader.Catalog(from.models)
	after, afterErr := to.reader.Catalog(to.models)
	if err := cmp.Or(checkErr, beforeErr, afterErr); err != nil {
		return p, err
	}
	p.Errors, p.Overrides = c.Errors, compareOverrides(from, to)
	var names []string
	for _, svc := range slices.Concat(before.Services, after.Services) {
		names = append(names, svc.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		was, is := before.Named(name), after.Named(name)
		if files, _ := fs.Glob(to.models, "services/"+name+".y*ml"); is == nil && len(files) > 0 {
			continue // it is broken, and not removed
		}
		change, err := describeChange(name, was, is)
		if err != nil {
			return p, fmt.Errorf("comparing the service %s: %w", name, err)
		}
		if is != nil && !is.Hosted() {
			p.comparePlans(&change, from, to, was, is)
		}
		if len(change.Catalog)+len(change.Settings)+len(change.Plans) > 0 {
			p.Services = append(p.Services, change)
		}
	}
	return p, nil
}

func describeChange(name string, was, is *service.Service) (ServiceChange, error) {
	change := ServiceChange{Service: name, Plans: []PlanChange{}, Instances: []InstanceChange{}}
	oldCatalog, oldErr := catalogOf(was, was)
	newCatalog, newErr := catalogOf(is, was)
	oldSettings, oldFileErr := was.Unpublished()
	newSettings, newFileErr := is.Unpublished()
	err := errors.Join(oldErr, newErr, oldFileErr, newFileErr)
	if err == nil {
		change.Catalog, err = manifests.Changes(oldCatalog, newCatalog)
	}
	if err == nil {
		change.Settings, err = manifests.Changes(oldSettings, newSettings)
	}
	return change, err
}

// catalogOf returns a service's entry, with only a word on whether its dashboard's secret is as it was.
func catalogOf(svc, was *service.Service) ([]byte, error) {
	if svc == nil {
		return nil, nil
	}
	offering := svc.Catalog
	if client := offering.DashboardClient; client != nil {
		hidden := service.DashboardClient{ID: client.ID, RedirectURI: client.RedirectURI, Secret: "(a new secret)"}
		if was != nil && was.Catalog.DashboardClient != nil && was.Catalog.DashboardClient.Secret == client.Secret {
			hidden.Secret = "(a secret)"
		}
		offering.DashboardClient = &hidden
	}
	return json.Marshal(offering)
}

// comparePlans renders a sample of each plan on both sides.
func (p *Preview) comparePlans(change *ServiceChange, from, to state, was, is *service.Service) {
	for n := range is.Catalog.Plans {
		plan := &is.Catalog.Plans[n]
		after, afterManifest := to.sample(is, plan)
		lines := []string{}
		if was != nil && !was.Hosted() && was.Plan(plan.ID) != nil {
			before, beforeManifest := from.sample(was, was.Plan(plan.ID))
			if before.Model == nil || after.Model == nil {
				continue // check has the error, or had it
			}
			lines = render.Between(before, after)
			for _, loss := range lossesBetween(is, beforeManifest, afterManifest) {
				p.Destructive = append(p.Destructive, Group{is.Name, fmt.Sprintf("in the plan %s, %s", plan.Name, loss), []Affected{}})
			}
			for _, reason := range staleVariables(beforeManifest, afterManifest) {
				p.LeftBehind = append(p.LeftBehind, Group{is.Name, fmt.Sprintf("in the plan %s, %s", plan.Name, reason), []Affected{}})
			}
		} else if afterManifest != nil {
			lines = render.Between(render.Side{}, after)
		}
		p.checkVersion(to, was, is, plan, len(lines) > 0)
		if len(lines) == 0 {
			continue
		}
		if same := slices.IndexFunc(change.Plans, func(other PlanChange) bool { return slices.Equal(other.Difference, lines) }); same >= 0 {
			change.Plans[same].Plans = append(change.Plans[same].Plans, plan.Name)
		} else {
			change.Plans = append(change.Plans, PlanChange{[]string{plan.Name}, lines})
		}
	}
}

// sample returns a new instance of a plan on the live model. Its manifest is nil if that does not render here.
func (s state) sample(svc *service.Service, plan *service.Plan) (render.Side, []byte) {
	rec := sampleOf(svc, plan)
	model, err := s.reader.Model(nothingFrozen, s.models, svc, rec.Desired)
	if err != nil {
		return render.Side{Record: rec}, nil
	}
	manifest, _, _ := renderSample(model, rec, false) // check has the error
	return render.Side{Model: model, Record: rec}, manifest
}

// checkVersion notes edits that would reach no instance of a plan, because its version stays or goes down.
func (p *Preview) checkVersion(to state, was, is *service.Service, plan *service.Plan, rendersAnew bool) {
	values := is.AtVersion(record.Values{}, plan.Version())
	edited, _ := to.reader.Edited(to.templates, to.models, is, values) // check has the error
	var old *service.Plan
	if was != nil {
		old = was.Plan(plan.ID)
	}
	reason := ""
	switch {
	case old != nil && record.CompareVersions(plan.Version(), old.Version()) < 0:
		reason = fmt.Sprintf("the version goes down from %s to %s, and no instance follows it; give the change a higher one", old.Version(), cmp.Or(plan.Version(), "none"))
	case len(edited) > 0:
		reason = fmt.Sprintf("%s is frozen, so no instance gets the edits to %s; raise maintenance_info.version", values.Frozen, strings.Join(edited, ", "))
	case p.Fleet || values.Frozen == "" || old == nil || old.Version() != plan.Version() || to.reader.IsFrozen(to.templates, values.Frozen):
	case rendersAnew || plan.Version() != "" && !reflect.DeepEqual(was.Describe().Settings[plan.ID], is.Describe().Settings[plan.ID]):
		reason = fmt.Sprintf("the version stays, so if any instance has used %s, none gets this change; raise maintenance_info.version", values.Frozen)
	}
	if reason != "" && !slices.ContainsFunc(p.Unversioned, func(g Group) bool { return g.Service == is.Name && g.Reason == reason }) {
		p.Unversioned = append(p.Unversioned, Group{is.Name, reason, []Affected{}})
	}
}
