package fleet

import (
	"errors"
	"fmt"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// Instance returns what a view shows of an id. An instance of a service that
// another broker serves is absent, and so is one of another platform than the caller's.
func (v View) Instance(id string) (lifecycle.Instance, error) {
	rec, err := v.Reader.Record(v.Templates, id)
	if rec == nil && err == nil {
		adopted, err := v.adopt(id)
		if err != nil {
			return adopted, err
		}
		return v.visible(adopted)
	}
	if err != nil {
		return lifecycle.Instance{}, err
	}
	if !v.Reader.Serves(rec.Service) {
		if v.Models != nil && v.ServiceOf(rec) != nil {
			err = fmt.Errorf("instance %s was made by the service file %s, which has been renamed: give it that name again, or remove services from the configuration", id, rec.Service)
		}
		return lifecycle.Instance{}, err
	}
	if i, err := v.visible(lifecycle.Instance{Record: rec}); i.Record == nil {
		return i, err
	}
	return v.Observe(rec)
}

// Observe returns a record's instance, with what the secrets repository shows of it.
func (v View) Observe(rec *record.Record) (lifecycle.Instance, error) {
	actual, err := v.Reader.ActualOf(v.Secrets, rec)
	i := lifecycle.Instance{Record: rec, Actual: actual}
	if rec.Last().Outcome == "" {
		i.GitOutages = new(v.fleet.gitOutages())
	}
	retainedOnParent := rec.IsDatabase() && rec.Deletion.Cleared && rec.Deletion.Gone.IsZero()
	if err == nil && (rec.Last().AwaitsParent || retainedOnParent) {
		i.Parent = &lifecycle.Instance{}
		*i.Parent, err = v.Parent(rec)
	}
	if err == nil && lossMayStopStep(i) {
		i.Loss, err = v.lossBehind(rec)
	}
	if err == nil {
		i.Awaited, err = v.awaitedRuns(rec)
	}
	if err != nil {
		return i, err
	}
	return v.withTransfer(i)
}

// lossMayStopStep reports whether a deployment is yet to be deleted, or to be enabled.
func lossMayStopStep(i lifecycle.Instance) bool {
	last := i.Record.Last()
	if last.Kind == record.Delete {
		return i.Record.Deletion.Gone.IsZero()
	}
	return last.Outcome == "" && !i.Actual.Enabled && !i.Record.Hosted()
}

// InstanceWithValues is Instance for callers that use the values it runs with.
func (v View) InstanceWithValues(id string) (lifecycle.Instance, error) {
	i, err := v.Instance(id)
	if err != nil {
		return i, err
	}
	if i.Record == nil && record.ValidID(id) && v.Models != nil { // for a create
		i.Overrides, i.OverridesErr = v.Reader.Overrides(v.Models, id)
	}
	return v.WithValues(i)
}

// WithValues is assess.Files.WithValues, for an instance that may be absent.
func (v View) WithValues(i lifecycle.Instance) (lifecycle.Instance, error) {
	if i.Record == nil {
		return i, nil
	}
	return assess.Files{Reader: v.Reader, Templates: v.Templates, Secrets: v.Secrets, Models: v.Models}.WithValues(i)
}

// WithActual adds to that what List leaves out for an instance at rest. Its record may
// say that all is well while something else is deployed.
func (v View) WithActual(i lifecycle.Instance) (_ lifecycle.Instance, err error) {
	if !i.Adopted && lifecycle.AtRest(i.Record, v.Now) {
		if i, err = v.Observe(i.Record); err != nil {
			return i, err
		}
	}
	return v.WithValues(i)
}

// Parent returns a child's parent, even one that another broker serves.
func (v View) Parent(child *record.Record) (lifecycle.Instance, error) {
	rec, err := v.Reader.Record(v.Templates, child.Parent.InstanceID)
	switch {
	case err != nil:
		return lifecycle.Instance{}, err
	case rec == nil:
		return v.adopt(child.Parent.InstanceID)
	}
	return v.Observe(rec)
}

// Host returns the parent that a child with no model lives on. One that has no record, or no deployment, is an error.
func (v View) Host(child *record.Record) (lifecycle.Instance, error) {
	parent, err := v.Parent(child)
	if err != nil || parent.Record == nil || parent.Record.Hosted() {
		return lifecycle.Instance{}, errors.Join(fmt.Errorf("there is no usable record of the parent %s", child.Parent.InstanceID), err)
	}
	return parent, nil
}

// Children returns an instance's children, in any state. unreadable names the
// records of which it cannot tell.
func (v View) Children(id string) (children []lifecycle.Instance, unreadable, err error) {
	records, unreadable := v.Reader.Children(v.Templates, id)
	for _, rec := range records {
		child, err := v.Observe(rec)
		if err != nil {
			return nil, nil, err
		}
		children = append(children, child)
	}
	return children, unreadable, nil
}
