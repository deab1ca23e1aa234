package service

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/templates/record"
)

// A Version is what a frozen version says of its plans, ready to judge requests.
type Version struct {
	settings map[string]record.PlanSettings
	schemas  map[string]Schemas
}

// NewVersion compiles the schemas of a frozen version.
func NewVersion(about *record.FrozenModel) (*Version, error) {
	v := &Version{settings: about.Settings, schemas: map[string]Schemas{}}
	for id, settings := range about.Settings {
		var schemas Schemas
		decoder := json.NewDecoder(bytes.NewReader(settings.Schemas))
		decoder.UseNumber()
		err := decoder.Decode(&schemas)
		for _, schema := range schemas.all() {
			err = cmp.Or(err, schema.compile())
		}
		if err != nil {
			return nil, fmt.Errorf("a schema of the plan %s: %w", id, err)
		}
		v.schemas[id] = schemas
	}
	return v, nil
}

// Describe returns what freezing the service as it is now would keep of its file.
func (s *Service) Describe() *record.FrozenModel {
	about := &record.FrozenModel{Model: s.Model, Recipe: new(recipeOf(s.Manifest, s.Ops, s.VarsFiles, s.Vars)), Settings: map[string]record.PlanSettings{}}
	about.Directors = s.DirectorVars()
	for _, plan := range s.Catalog.Plans {
		own := s.Variants[plan.Name]
		schemas, _ := json.Marshal(plan.Schemas) // they hold only JSON's types
		about.Plans = append(about.Plans, plan.ID)
		about.Settings[plan.ID] = record.PlanSettings{
			Name: plan.Name, Recipe: recipeOf("", own.Ops, own.VarsFiles, own.Vars), Errands: own.Errands.over(s.Errands),
			Credentials: s.credentialsOf(own), NestedBroker: s.NestedBroker, Database: s.Database, Adapter: s.Adapter,
			Bindable: s.Bindable(plan.ID), Schemas: schemas,
		}
	}
	return about
}

// WithVersions returns the service with a way to its frozen versions, for For.
// find returns nil for a name that is not frozen.
func (s *Service) WithVersions(find func(name string) *Version) *Service {
	with := *s
	with.versions = find
	return &with
}

// For returns the service as it is for an instance with the given values: Errands,
// the way to bind and the schemas of its plan are those of that plan in
// that version. The plan is among the result's even if it has left the catalog.
//
// frozen is false if the service file had to stand in for the version. A plan that
// is offered with no version always goes by the file, as it has none to raise.
func (s *Service) For(v record.Values) (_ *Service, frozen bool) {
	own, plan := *s, s.Plan(v.PlanID)
	own.Variants = nil
	if plan != nil {
		variant := s.Variants[plan.Name]
		own.Errands, own.Credentials = variant.Errands.over(s.Errands), s.credentialsOf(variant)
	}
	unversioned := plan != nil && plan.Version() == "" && v.Version == ""
	if s.versions == nil || v.Frozen == "" || unversioned {
		return &own, false
	}
	version := cmp.Or(s.versions(v.Frozen), &Version{})
	settings, frozen := version.settings[v.PlanID]
	if !frozen {
		return &own, false
	}
	own.Errands, own.Credentials, own.NestedBroker = settings.Errands, settings.Credentials, settings.NestedBroker
	own.Database, own.Adapter = settings.Database, settings.Adapter
	if own.NestedBroker != nil && s.NestedBroker != nil { // like retain_deleted, it is the operator's policy for deletes
		own.NestedBroker = new(*own.NestedBroker)
		own.NestedBroker.SkipDeprovision = s.NestedBroker.SkipDeprovision
	}
	own.Catalog.Plans = slices.Clone(s.Catalog.Plans)
	if plan == nil {
		own.Catalog.Plans = append(own.Catalog.Plans, Plan{ID: v.PlanID, Name: settings.Name, Bindable: &settings.Bindable})
	}
	own.Plan(v.PlanID).Schemas = version.schemas[v.PlanID]
	return &own, true
}

// SchemasFor returns the schemas of an instance with the given values. known is
// false for a plan that has left the catalog and that no frozen version describes.
func (s *Service) SchemasFor(v record.Values) (_ Schemas, known bool) {
	own, _ := s.For(v)
	if plan := own.Plan(v.PlanID); plan != nil {
		return plan.Schemas, true
	}
	return Schemas{}, false
}

// Offering returns the catalog's entry, with the schemas that a new instance is judged by.
func (s *Service) Offering() Offering {
	offering := s.Catalog
	offering.Plans = slices.Clone(offering.Plans)
	for n, plan := range offering.Plans {
		offering.Plans[n].Schemas, _ = s.SchemasFor(s.AtVersion(record.Values{PlanID: plan.ID}, plan.Version()))
	}
	return offering
}
