package broker

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// adopt returns the instance that COAB made for an id with no record, or an
// absent one. Nothing is written: such an instance gets its record with its first change.
func (b *Broker) adopt(v view, id string) (lifecycle.Instance, error) {
	if v.models == nil { // a step of accepted work, which always has a record
		return lifecycle.Instance{}, nil
	}
	catalog, err := b.catalog(v)
	if err != nil {
		return lifecycle.Instance{}, err
	}
	for _, service := range catalog.Services {
		if i, err := b.adoptAs(v, id, service, catalog); i.Record != nil || err != nil {
			return i, err
		}
	}
	if !catalog.Incomplete {
		return lifecycle.Instance{}, nil
	}
	// It may be an instance of the service that is missing, and must not be called gone.
	names, err := b.reader.Deployments(v.templates)
	wrongBranch := len(names) == 0 && len(catalog.Services) == 0
	if wrongBranch || slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, "_"+id) || strings.HasSuffix(name, "-"+id) }) {
		err = lifecycle.Refuse(http.StatusServiceUnavailable, "The instance is unavailable until the service's operator has mended the broker's catalog.")
	}
	return lifecycle.Instance{}, err
}

func (b *Broker) adoptAs(v view, id string, service *templates.Service, catalog *templates.Catalog) (lifecycle.Instance, error) {
	name := service.Prefix() + id
	// A model has a sample coab-vars.yml.
	if service.Hosted() || slices.ContainsFunc(catalog.Services, func(s *templates.Service) bool { return s.Model == name }) {
		return lifecycle.Instance{}, nil
	}
	vars, err := b.reader.COABVars(v.templates, name)
	if vars == nil || vars.InstanceID != "" && vars.InstanceID != id {
		return lifecycle.Instance{}, err
	}
	if owner := catalog.ByID(vars.ServiceID); owner != nil && owner != service {
		return lifecycle.Instance{}, nil
	}
	draft := lifecycle.Draft(id, vars, service)
	actual, err := b.reader.ActualOf(v.secrets, draft)
	if err != nil || actual.HasManifest && actual.Unreadable != nil && actual.Deployed.IsZero() {
		return lifecycle.Instance{}, errors.Join(err, actual.Unreadable)
	}
	var marked templates.Values
	if actual.HasManifest && actual.Deployed != draft.Desired.Epoq {
		fallback := draft.Desired
		fallback.Version = "" // a marker with none is from before the first upgrade
		if marked, err = b.reader.Marked(v.secrets, name, fallback); err != nil {
			return lifecycle.Instance{}, err
		}
	}
	return lifecycle.Adopt(draft, actual, marked), nil
}

// adoptAll returns the instances that COAB made. The error names those that cannot be read.
func (b *Broker) adoptAll(v view, records []*templates.Record) (adopted []lifecycle.Instance, err error) {
	catalog, err := b.catalog(v)
	if err != nil {
		return nil, err
	}
	names, err := b.reader.Deployments(v.templates)
	errs := []error{err}
	recorded := make(map[string]bool, len(records))
	for _, record := range records {
		recorded[record.Deployment] = true
	}
	for _, name := range names {
		for _, service := range catalog.Services {
			id, ours := strings.CutPrefix(name, service.Prefix())
			if !ours || recorded[name] || !templates.ValidID(id) {
				continue
			}
			if record, err := b.reader.Record(v.templates, id); record != nil || err != nil {
				continue
			}
			i, err := b.adoptAs(v, id, service, catalog)
			if errs = append(errs, err); i.Record != nil {
				adopted = append(adopted, i)
			}
		}
	}
	return adopted, errors.Join(errs...)
}

// resume answers the poll of a create or update that COAB accepted. If that is
// still running, this is the one poll that writes: its token is the only sign of
// the operation, and the record lets the background loop finish it.
func (b *Broker) resume(ctx context.Context, v view, i lifecycle.Instance, token lifecycle.COABToken) (lifecycle.Instance, error) {
	resumed, err := b.resumed(v, i, token)
	if err != nil || b.options.ReadOnly || v.stale != nil || resumed.Status(v.now).State != completion.InProgress {
		return resumed, err
	}
	ctx, cancel := context.WithTimeout(ctx, followTimeout)
	defer cancel()
	return resumed, b.commit(ctx, v, func(v view) (gitstore.Change, error) {
		i, err := b.instance(v, i.Record.InstanceID)
		if err != nil || !i.Adopted {
			return gitstore.Change{}, err
		}
		if i, err = b.resumed(v, i, token); err != nil {
			return gitstore.Change{}, err
		}
		return recordChange(i.Record, "take over")
	})
}

// resumed reads the manifest again, since what counts as deployed depends on the operation.
func (b *Broker) resumed(v view, i lifecycle.Instance, token lifecycle.COABToken) (_ lifecycle.Instance, err error) {
	i.Actual, err = b.reader.ActualOf(v.secrets, i.Resume(token, v.now).Record)
	return i.Resume(token, v.now), err
}
