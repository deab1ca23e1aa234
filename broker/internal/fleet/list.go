package fleet

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// List returns every instance of a view, readable or not. It leaves Actual empty
// for the many that are at rest, whose record says enough.
func (v View) List() (lifecycle.List, error) {
	records, unreadable := v.Reader.Records(v.Templates)
	instances := make([]lifecycle.Instance, 0, len(records))
	list, err := v.visit(records, unreadable, func(i lifecycle.Instance) { instances = append(instances, i) })
	list.Instances = instances
	return list, err
}

// Each is List for a caller that need not hold the whole fleet at once.
func (v View) Each(visit func(lifecycle.Instance)) ([]lifecycle.Unreadable, error) {
	records, unreadable := v.Reader.Records(v.Templates)
	list, err := v.visit(records, unreadable, visit)
	return list.Unreadable, err
}

// ListOpen returns the instances whose record is not settled, and those that have one of
// some ids. Its time does not grow with the fleet. Any that cannot be read is an error.
func (v View) ListOpen(ids map[string]bool) (instances []lifecycle.Instance, _ error) {
	records, err := v.Reader.OpenRecords(v.Templates)
	if err != nil {
		return nil, err
	}
	instances = make([]lifecycle.Instance, 0, len(records)+len(ids))
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		rec, err := v.Reader.Record(v.Templates, id)
		if rec == nil && err == nil {
			var adopted lifecycle.Instance
			if adopted, err = v.adopt(id); adopted.Record != nil {
				instances = append(instances, adopted)
			}
		} else if rec != nil && rec.Settled() && v.Reader.Serves(rec.Service) {
			records = append(records, rec)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, rec := range records {
		i, err := v.listed(rec)
		if err != nil {
			return nil, err
		}
		instances = append(instances, i)
	}
	return instances, nil
}

func (v View) listed(rec *record.Record) (lifecycle.Instance, error) {
	if lifecycle.AtRest(rec, v.Now) {
		return lifecycle.Instance{Record: rec}, nil
	}
	return v.Observe(rec)
}

// visit goes through the instances of records and those that COAB made, and returns a list of the unreadable.
func (v View) visit(records []*record.Record, unreadable error, visit func(lifecycle.Instance)) (list lifecycle.List, _ error) {
	v.addUnreadable(&list, unreadable)
	for _, rec := range records {
		switch i, err := v.listed(rec); {
		case errors.Is(err, gitstore.ErrUnavailable):
			return lifecycle.List{}, err
		case err != nil:
			list.Unreadable = append(list.Unreadable, lifecycle.Unreadable{
				InstanceID: rec.InstanceID, Deployment: rec.Deployment, Service: rec.Service, Err: fmt.Errorf("instance %s: %w", rec.InstanceID, err),
			})
		default:
			visit(i)
		}
	}
	v.addUnreadable(&list, v.visitAdopted(records, visit))
	losses, err := v.Reader.Losses(v.Templates)
	v.addUnreadable(&list, err)
	children, err := v.Reader.VanishedChildren(v.Templates, v.Secrets)
	v.addUnreadable(&list, err)
	children = slices.DeleteFunc(children, func(child *record.Loss) bool {
		isNoted := slices.ContainsFunc(losses, func(noted *record.Loss) bool { return noted.InstanceID == child.InstanceID })
		return isNoted || !v.Reader.Serves(child.Service)
	})
	for _, loss := range append(losses, children...) {
		if i, err := v.Instance(loss.InstanceID); i.Record == nil && err == nil {
			list.Unreadable = append(list.Unreadable, lifecycle.Unreadable{
				InstanceID: loss.InstanceID, Deployment: loss.Deployment, Service: loss.Service, ParentID: loss.ParentID, Err: vanished(loss), Lost: true,
			})
		}
	}
	return list, nil
}

// addUnreadable adds an entry for each of the errors joined in err, with what the
// path of its file tells.
func (v View) addUnreadable(list *lifecycle.List, err error) {
	for _, err := range EachError(err) {
		entry := lifecycle.Unreadable{Err: err}
		entry.InstanceID, entry.Deployment = v.Reader.SubjectOf(err)
		if catalog, err := v.Catalog(); err == nil {
			if svc := catalog.Owner(entry.Deployment); svc != nil {
				entry.Service, entry.InstanceID = svc.Name, strings.TrimPrefix(entry.Deployment, svc.Prefix())
			} else if entry.InstanceID != "" {
				entry.Service = v.soleService(catalog, entry.InstanceID)
			}
		}
		entry.Deploying = v.deploying(entry)
		list.Unreadable = append(list.Unreadable, entry)
	}
}

func (v View) deploying(u lifecycle.Unreadable) bool {
	svc := v.ServiceNamed(u.Service)
	if svc == nil || u.InstanceID == "" {
		return false
	}
	actual, err := v.Reader.Actual(v.Secrets, svc.DeploymentName(u.InstanceID))
	if err != nil || actual.Unreadable != nil { // it may be a claim
		return true
	}
	return actual.Report.State == completion.InProgress && actual.Report.Action == completion.Deploy
}

// soleService returns the one service that has templates for an id, or "".
func (v View) soleService(catalog *service.Catalog, id string) (name string) {
	for _, svc := range catalog.Services {
		if _, err := fs.Stat(v.Templates, v.Reader.Paths(svc.DeploymentName(id)).Vars); err != nil {
			continue
		} else if name != "" {
			return ""
		}
		name = svc.Name
	}
	return name
}

// EachError takes apart what errors.Join has put together.
func EachError(err error) (each []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			each = append(each, EachError(err)...)
		}
	} else if err != nil {
		each = []error{err}
	}
	return each
}
