package fleet

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// childServices returns those whose instances may be children of a record's.
func (v View) childServices(parent *record.Record) ([]*service.Service, error) {
	catalog, err := v.Catalog()
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(catalog.Services), func(svc *service.Service) bool {
		return svc.Parent == nil || !slices.Contains(svc.Parent.Services, parent.Service)
	}), nil
}

// HeedChildren refuses to delete a parent whose children a restore may have taken, and keeps it for those that have yet to go.
func (v View) HeedChildren(parent *record.Record) error {
	children, _, err := v.Children(parent.InstanceID) // the list has the unreadable
	if err != nil {
		return err
	}
	lost, err := v.lostChildren(parent, children)
	if err != nil {
		return err
	}
	if len(lost) > 0 {
		v.fleet.Log.Warn("a parent was not deleted, since a restore has taken records of its children: run `epoq doctor`", "instance_id", parent.InstanceID, "children", lost)
		return lifecycle.Refuse(lifecycle.NotPossible, "The instance may have children that the broker's records have lost, and they would lose their data with it. The service's operator must look into it first.")
	}
	lifecycle.GoLast(parent, children, v.Now)
	return nil
}

// lostChildren names the children of an instance that a restore has taken from the templates
// repository, or has put back to a delete. The secrets repository still shows them.
func (v View) lostChildren(parent *record.Record, known []lifecycle.Instance) (lost []string, _ error) {
	for _, child := range known {
		child, err := v.WithValues(child)
		if err != nil {
			return nil, err
		}
		if child.Record.Last().Kind == record.Delete && (child.Superseded() || child.Loss != nil) {
			lost = append(lost, child.Record.InstanceID)
		}
	}
	services, err := v.childServices(parent)
	if err != nil || len(services) == 0 {
		return lost, err
	}
	vanished, err := v.Reader.VanishedChildren(v.Templates, v.Secrets)
	if err != nil {
		return nil, err
	}
	for _, loss := range vanished {
		if loss.ParentID == parent.InstanceID {
			lost = append(lost, loss.InstanceID)
		}
	}
	orphans, err := v.orphansOf(parent, services)
	return append(lost, orphans...), err
}

// orphansOf returns the enabled deployments with no record that are, or may be, children of an instance.
func (v View) orphansOf(parent *record.Record, services []*service.Service) (orphans []string, _ error) {
	names, err := v.Reader.Deployments(v.Secrets)
	if err != nil {
		return nil, err
	}
	for _, name := range v.Orphans(v.Reader, &service.Catalog{Services: services}, names) {
		if _, err := fs.Lstat(v.Secrets, v.Reader.Paths(name).Enable); err != nil {
			continue
		}
		marked, unknown := v.Reader.Marked(v.Secrets, name, record.Values{})
		if unknown != nil || marked.Parameters[service.ParentKey] == parent.InstanceID {
			orphans = append(orphans, name)
		}
	}
	return orphans, nil
}

// ChildRecords returns those of an instance's children, or an error if one that cannot be read may be among them.
func (v View) ChildRecords(parent *record.Record) ([]*record.Record, error) {
	children, unreadable := v.Reader.Children(v.Templates, parent.InstanceID)
	if unreadable == nil {
		return children, nil
	}
	services, err := v.childServices(parent)
	if err == nil && len(services) > 0 {
		err = fmt.Errorf("a record that may be its child's cannot be read: %w", unreadable)
	}
	return children, err
}
