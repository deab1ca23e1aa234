package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// directorsOf returns those on which a plan is tried, and at least one. A service that lists none is the same on all.
func directorsOf(svc *service.Service, plan *service.Plan) []string {
	if svc.Directors == nil {
		return []string{record.DefaultDirector}
	}
	offering := slices.DeleteFunc(svc.DirectorNames(), func(name string) bool { return !svc.OffersOn(name, plan) })
	if len(offering) == 0 { // it may still have instances
		return svc.DirectorNames()[:1]
	}
	return offering
}

// on says which director an error is about, if the service tells them apart.
func (c serviceCheck) on(director string, err error) error {
	if c.svc.Directors == nil {
		return err
	}
	return fmt.Errorf("%w (on the director %s)", err, director)
}

// planOnEachDirector returns the first error, since most are the same on all.
func (c serviceCheck) planOnEachDirector(plan *service.Plan) error {
	for _, director := range directorsOf(c.svc, plan) {
		if !c.svc.OffersOn(director, plan) {
			note(&c.Warnings, c.svc.Errorf("directors", "none offers the plan %s, so no instance of it can be created", plan.Name))
		}
		if err := c.plan(plan, director); err != nil {
			return c.on(director, err)
		}
	}
	return nil
}

// unknownDirectors names those of a service file that the configuration lacks.
func unknownDirectors(v fleet.View, svc *service.Service) (errs []error) {
	known := v.DirectorNames()
	for _, name := range svc.DirectorNames() {
		if !slices.Contains(known, name) {
			errs = append(errs, svc.Errorf(service.DirectorKey(name), "is not a director of the configuration, which has %s", strings.Join(known, ", ")))
		}
	}
	return errs
}

// isOn reports whether a service's instances may be on a director.
func isOn(svc *service.Service, director *fleet.Director) bool {
	_, listed := svc.Directors[director.Name]
	return listed || svc.Directors == nil
}
