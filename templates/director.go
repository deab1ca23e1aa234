package templates

import (
	"fmt"
	"maps"
	"slices"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A version keeps the vars that each director had when it was frozen. A director that is added
// later needs no new version, since no instance runs there yet: it joins the version with its first.

// directorVarsFile sorts after ownVarsFile, and before the overrides.
const directorVarsFile = "zz-service.director" + varsSuffix

// withDirectorsOf returns a pinned model that knows the directors of the service file too. svc may be nil.
func (m *Model) withDirectorsOf(svc *service.Service) *Model {
	if svc == nil || svc.Directors == nil {
		return m
	}
	with := *m
	with.listed = svc.DirectorVars()
	return &with
}

// varsOn returns the vars of an instance on a director.
func (m *Model) varsOn(director string) map[string]string {
	if m.about == nil {
		return nil
	}
	if vars, known := m.about.Directors.Of(director); known {
		return vars
	}
	return m.listed[director]
}

// toFreezeFor returns the description that an instance's commit must write, or nil. It refuses a
// director of which nothing is known, where the instance would get the vars that are meant for others.
func (m *Model) toFreezeFor(rec *record.Record) (*record.FrozenModel, error) {
	if m.about == nil {
		return nil, nil
	}
	director := rec.DirectorName()
	if _, known := m.about.Directors.Of(director); known {
		return m.freeze, nil
	}
	vars, listed := m.listed[director]
	if m.listed != nil && !listed {
		return nil, fmt.Errorf("the instance is on the director %s, which the service file %s lacks: add it under directors, with `plans: []` if it is to take no new instance", director, rec.Service)
	}
	about := *m.about
	about.Directors = about.Directors.With(director, vars)
	return &about, nil
}

// editedDirectors returns those whose vars in the service file are not the frozen ones.
func editedDirectors(frozen, live record.DirectorVars) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(live)) {
		if was, known := frozen.Of(name); known && !maps.Equal(was, live[name]) {
			names = append(names, name)
		}
	}
	if live != nil { // one that is no longer listed takes no instance, so its vars are no edit
		return names
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(frozen)), func(name string) bool { return len(frozen[name]) == 0 })
}
