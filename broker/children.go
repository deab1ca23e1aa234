package broker

import (
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/templates"
)

// A child's record and its parent's delete are commits to one branch, each
// decided on the tip that it builds on. So whichever comes second sees the first.

// parentOf returns a child's parent, even one that another broker serves.
func (b *Broker) parentOf(v view, child *templates.Record) (lifecycle.Instance, error) {
	record, err := b.reader.Record(v.templates, child.Parent.InstanceID)
	switch {
	case err != nil:
		return lifecycle.Instance{}, err
	case record == nil:
		return b.adopt(v, child.Parent.InstanceID)
	}
	return b.observe(v, record)
}

// children returns an instance's children, in any state. unreadable names the
// records of which it cannot tell.
func (b *Broker) children(v view, id string) (children []lifecycle.Instance, unreadable, err error) {
	records, unreadable := b.reader.Children(v.templates, id)
	for _, record := range records {
		child, err := b.observe(v, record)
		if err != nil {
			return nil, nil, err
		}
		children = append(children, child)
	}
	return children, unreadable, nil
}

// attach joins the record of a child that is about to exist to its parent.
func (b *Broker) attach(v view, child *templates.Record, service *templates.Service) error {
	if child.Parent.InstanceID == "" || service.Parent == nil {
		return nil
	}
	parent, err := b.parentOf(v, child)
	if err != nil {
		return err
	}
	siblings, _, err := b.children(v, child.Parent.InstanceID)
	if err != nil {
		return err
	}
	return lifecycle.Attach(child, service.Parent, parent, siblings, v.now)
}

// checkChildless refuses to delete an instance that has children, or might have.
func (b *Broker) checkChildless(v view, parent *templates.Record) error {
	children, unreadable, err := b.children(v, parent.InstanceID)
	if err != nil {
		return err
	}
	if err := lifecycle.Childless(parent, children, v.now); err != nil || unreadable == nil {
		return err
	}
	catalog, err := b.catalog(v)
	if err == nil && slices.ContainsFunc(catalog.Services, func(s *templates.Service) bool {
		return s.Parent != nil && slices.Contains(s.Parent.Services, parent.Service)
	}) {
		return fmt.Errorf("not deleting a parent while a record that may be its child's cannot be read: %w", unreadable)
	}
	return err
}
