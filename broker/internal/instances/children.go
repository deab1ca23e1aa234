package instances

import (
	"cmp"
	"crypto/rand"
	"strings"

	"github.com/epoq-broker/epoq/broker/databases"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A child's record and its parent's delete are commits to one branch, each
// decided on the tip that it builds on. So whichever comes second sees the first.

// attach joins the record of a child that is about to exist to its parent.
func attach(v fleet.View, child *record.Record, svc *service.Service) error {
	if child.Parent.InstanceID == "" || svc.Parent == nil {
		return nil
	}
	parent, err := v.Parent(child)
	if err != nil {
		return err
	}
	siblings, _, err := v.Children(child.Parent.InstanceID) // the list has the unreadable
	var list lifecycle.List
	if err == nil && svc.Parent.MaxChildren != nil {
		list, err = v.List()
	}
	if err != nil {
		return err
	}
	var unknown error
	if isNewDatabase(v, child, parent) {
		unknown = lifecycle.AsDatabase(child, svc, databases.Prefix+strings.ToLower(rand.Text()[:24]))
	}
	if err := lifecycle.Attach(child, svc.Parent, parent, siblings, len(list.UnreadableOf(svc.Name)), v.Now); err != nil {
		return err
	}
	return cmp.Or(v.RefuseOwnerless(parent.Record), unknown) // last, so that one out of the tenant's scope looks like none
}

// isNewDatabase reports whether a record creates a child with no model on a parent whose version has a database.
func isNewDatabase(v fleet.View, child *record.Record, parent lifecycle.Instance) bool {
	svc := v.ServiceOf(parent.Record)
	if svc == nil || !child.Hosted() || child.Last().Kind != record.Create {
		return false
	}
	own, _ := svc.For(parent.Running(v.Now))
	return own.Database != nil
}
