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

	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/lifecycle"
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

// Diff compares two copies of the templates repository, with each plan rendered.
func Diff(base, checkout fs.FS, reader *templates.Reader, deployer lifecycle.Deployer) (Preview, error) {
	return compare(source{reader, base, base, deployer}, source{reader.Apart(), base, checkout, deployer}, false)
}

// compare has fleet set if the frozen versions are the true ones. Otherwise any version may be in use.
func compare(from, to source, fleet bool) (Preview, error) {
	p := Preview{Destructive: []Group{}, LeftBehind: []Group{}, Unversioned: []Group{}, Services: []ServiceChange{}, Fleet: fleet}
	c, err := to.examine()
	if err != nil {
		return p, err
	}
	before, err := from.reader.Catalog(from.models)
	if err != nil {
		return p, err
	}
	after := c.catalog
	p.Errors, p.Overrides = c.Errors, compareOverrides(from, to)
	if !fleet { // with no instances to look at, any service may have some
		note(&p.Errors, after.ConflictsWith(predecessorOf(before, func(string) bool { return true }))...)
	}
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
func (p *Preview) comparePlans(change *ServiceChange, from, to source, was, is *service.Service) {
	for n := range is.Catalog.Plans {
		plan := &is.Catalog.Plans[n]
		after := to.sample(is, plan)
		afterManifest := sampleManifest(after)
		lines := []string{}
		if was != nil && !was.Hosted() && was.Plan(plan.ID) != nil {
			before := from.sample(was, was.Plan(plan.ID))
			if before.Err != nil || after.Err != nil {
				continue // check has the error, or had it
			}
			beforeManifest := sampleManifest(before)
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

// checkVersion notes edits that would reach no instance of a plan, because its version stays or goes down.
func (p *Preview) checkVersion(to source, was, is *service.Service, plan *service.Plan, rendersAnew bool) {
	add := func(format string, args ...any) {
		reason := fmt.Sprintf(format, args...)
		if !slices.ContainsFunc(p.Unversioned, func(g Group) bool { return g.Service == is.Name && g.Reason == reason }) {
			p.Unversioned = append(p.Unversioned, Group{is.Name, reason, []Affected{}})
		}
	}
	old := cmp.Or(was, &service.Service{}).Plan(plan.ID)
	if old != nil && record.CompareVersions(plan.Version(), old.Version()) < 0 {
		add("the version goes down from %s to %s, and no instance follows it; give the change a higher one", old.Version(), cmp.Or(plan.Version(), "none"))
		return
	}
	if old != nil && old.Version() != plan.Version() && record.CompareVersions(plan.Version(), old.Version()) == 0 {
		add("the version %s is not higher than %s, and no instance follows it; raise one of its three numbers", plan.Version(), old.Version())
		return
	}
	values := is.AtVersion(record.Values{}, plan.Version())
	if edited, _ := to.reader.Edited(to.templates, to.models, is, values); len(edited) > 0 { // check has the error
		add("%s is frozen, so no instance gets the edits to %s; raise maintenance_info.version", values.Frozen, strings.Join(edited, ", "))
		return
	}
	if p.Fleet || values.Frozen == "" || to.reader.IsFrozen(to.templates, values.Frozen) {
		return // whether the version is in use is known
	}
	if old == nil || old.Version() != plan.Version() {
		return
	}
	// With no version, the settings follow the service file.
	newSettings := plan.Version() != "" && !reflect.DeepEqual(was.Describe().Settings[plan.ID], is.Describe().Settings[plan.ID])
	if rendersAnew || newSettings {
		add("the version stays, so if any instance has used %s, none gets this change; raise maintenance_info.version", values.Frozen)
	}
}
