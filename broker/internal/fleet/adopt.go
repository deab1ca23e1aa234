package fleet

import (
	"errors"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// adopt returns the instance that COAB made for an id with no record, or an
// absent one. Nothing is written: such an instance gets its record with its first change.
func (v View) adopt(id string) (lifecycle.Instance, error) {
	if v.Models == nil { // a step of accepted work, which always has a record
		return lifecycle.Instance{}, nil
	}
	catalog, err := v.Catalog()
	if err != nil {
		return lifecycle.Instance{}, err
	}
	for _, svc := range catalog.Services {
		if i, err := v.adoptAs(id, svc, catalog); i.Record != nil || err != nil {
			return i, err
		}
	}
	if !catalog.Incomplete {
		return lifecycle.Instance{}, nil
	}
	// It may be an instance of the service that is missing, and must not be called gone.
	names, err := v.Reader.Deployments(v.Templates)
	wrongBranch := len(names) == 0 && len(catalog.Services) == 0
	if wrongBranch || slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, "_"+id) || strings.HasSuffix(name, "-"+id) }) {
		err = lifecycle.Refuse(lifecycle.Unavailable, "The instance is unavailable until the service's operator has fixed the broker's catalog.")
	}
	return lifecycle.Instance{}, err
}

func (v View) adoptAs(id string, svc *service.Service, catalog *service.Catalog) (lifecycle.Instance, error) {
	name := svc.Prefix() + id
	// A model has a sample coab-vars.yml.
	if svc.Hosted() || slices.ContainsFunc(catalog.Services, func(s *service.Service) bool { return s.Model == name }) {
		return lifecycle.Instance{}, nil
	}
	vars, err := v.Reader.COABVars(v.Templates, name)
	if vars == nil || vars.InstanceID != "" && vars.InstanceID != id {
		return lifecycle.Instance{}, err
	}
	if owner := catalog.ByID(vars.ServiceID); owner != nil && owner != svc {
		return lifecycle.Instance{}, nil
	}
	draft := lifecycle.Draft(id, vars, svc)
	actual, err := v.Reader.ActualOf(v.Secrets, draft)
	if err != nil || actual.HasManifest && actual.Unreadable != nil && actual.Deployed.IsZero() {
		return lifecycle.Instance{}, errors.Join(err, actual.Unreadable)
	}
	var marked record.Values
	if actual.HasManifest && actual.Deployed != draft.Desired.Epoq {
		fallback := draft.Desired
		fallback.Version = "" // a marker with none is from before the first upgrade
		if marked, err = v.Reader.Marked(v.Secrets, name, fallback); err != nil {
			return lifecycle.Instance{}, err
		}
	}
	return lifecycle.Adopt(draft, actual, marked), nil
}

// visitAdopted goes through the instances that COAB made. The error names those that cannot be read.
func (v View) visitAdopted(records []*record.Record, visit func(lifecycle.Instance)) error {
	catalog, err := v.Catalog()
	if err != nil {
		return err
	}
	names, err := v.Reader.Deployments(v.Templates)
	errs := []error{err}
	recorded := make(map[string]bool, len(records))
	for _, rec := range records {
		recorded[rec.Deployment] = true
	}
	for _, name := range names {
		for _, svc := range catalog.Services {
			id, ours := strings.CutPrefix(name, svc.Prefix())
			if !ours || recorded[name] || !record.ValidID(id) {
				continue
			}
			if rec, err := v.Reader.Record(v.Templates, id); rec != nil || err != nil {
				continue
			}
			i, err := v.adoptAs(id, svc, catalog)
			errs = append(errs, err)
			if i.Record != nil {
				visit(i)
			}
		}
	}
	return errors.Join(errs...)
}
