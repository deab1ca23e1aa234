package lifecycle

import (
	"fmt"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/templates/service"
)

func TestAttach(t *testing.T) {
	type rule = service.ParentRule
	db, parent := []string{"db"}, ready(nesting, Request{})
	otherSpace, otherOrg := ready(nesting, Request{Space: "other"}), ready(nesting, Request{Organization: "other"})
	siblings := []Instance{newChild(hosted, Request{}), newChild(hosted, Request{InstanceID: "sibling"}), deleted(newChild(children, Request{InstanceID: "gone"}))}
	for _, c := range []struct {
		name       string
		rule       rule
		parent     Instance
		want, part string
	}{
		{"a parent in the same space is accepted", rule{Services: db}, parent, "", ""},
		{"the parent must exist", rule{Services: db}, Instance{}, "invalid", "names no instance"},
		{"a parent in another space looks absent", rule{Services: db}, otherSpace, "invalid", "names no instance"},
		{"scope organization reaches another space", rule{Services: db, Scope: service.InOrganization}, otherSpace, "", ""},
		{"scope organization reaches no further", rule{Services: db, Scope: service.InOrganization}, otherOrg, "invalid", "names no instance"},
		{"scope any reaches another organization", rule{Services: db, Scope: service.Anywhere}, otherOrg, "", ""},
		{"a drill looks absent", rule{Services: db}, asDrill(inState(Ready)), "invalid", "names no instance"},
		{"the parent must be of a listed service", rule{Services: []string{"a", "b"}}, parent, "invalid", "service a or b"},
		{"the parent's create must not have failed", rule{Services: db}, inState(CreateFailed), "invalid", "could not be created"},
		{"the parent must not be on its way out", rule{Services: db}, inState(DeleteFailed), "invalid", "being deleted"},
		{"a hosted child needs a parent with a broker", rule{Services: db}, inState(Ready), "invalid", "has no database or broker"},
		{"a full parent takes no more", rule{Services: db, MaxChildren: new(1)}, parent, "invalid", "limit of 1 children"},
		{"neither the child itself nor a deleted one counts", rule{Services: db, MaxChildren: new(2)}, parent, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			rec := newChild(hosted, Request{}).Record
			err := Attach(rec, &c.rule, c.parent, siblings, 0, start)
			refused(t, err, c.want, c.part)
			equal(t, err == nil, rec.Parent.Deployment == "d_one")
		})
	}
}

func asDrill(i Instance) Instance {
	i.Record.Drill = true
	return i
}

func TestAChildWaitsForItsParent(t *testing.T) {
	child := newChild(children, Request{})
	refused(t, Attach(child.Record, children.Parent, inState(Creating), nil, 0, start), "", "")
	for _, c := range []struct {
		name   string
		parent State
		want   State
		says   string
		next   Step
	}{
		{"it waits while the parent is created", Creating, Creating, "Waiting for the parent to be created.", None},
		{"it is released when the parent is ready", Ready, Creating, "Waiting for the parent to be created.", StartChild},
		{"it fails with its parent", CreateFailed, CreateFailed, "The parent could not be created. The deployment failed: no room", None},
		{"it fails when the parent is deleted", Deleted, CreateFailed, "The parent no longer exists.", None},
	} {
		t.Run(c.name, func(t *testing.T) {
			i := Instance{Record: child.Record, Parent: new(inState(c.parent))}
			equal(t, c.want, i.State(start))
			equal(t, c.says, i.Status(start).Description)
			equal(t, c.next, i.Next(start))
		})
	}
	t.Run("its timeout starts when it is released", func(t *testing.T) {
		released := stepped(Instance{Record: child.Record, Parent: new(inState(Ready))}, late)
		equal(t, late.Add(time.Hour), released.Record.Last().Deadline)
		equal(t, Enable, released.Next(late))
	})
}

func TestChildless(t *testing.T) {
	var many []Instance
	for n := range 22 {
		many = append(many, newChild(hosted, Request{InstanceID: fmt.Sprintf("c%02d", n)}))
	}
	for _, c := range []struct {
		name       string
		children   []Instance
		want, part string
	}{
		{"a child is named", []Instance{newChild(hosted, Request{Name: "orders"})}, "not possible", `first: child ("orders").`},
		{"another space's name is not shown", []Instance{newChild(hosted, Request{Name: "orders", Space: "other"})}, "not possible", "first: child."},
		{"at most twenty are listed", many, "not possible", "c19, and 2 more."},
		{"a deleted child is no obstacle", []Instance{deleted(newChild(children, Request{}))}, "", ""},
		{"a hosted child that cannot be deleted is no obstacle", []Instance{stepped(deleting(readyHosted()), late)}, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			refused(t, Childless(inState(Ready).Record, c.children, "", start), c.want, c.part)
		})
	}
}

func TestRefused(t *testing.T) {
	asked := Instance{Record: newChild(hosted, Request{}).ClaimCall(Caller{Claim: "mine"}, start)}
	for name, foreign := range map[string]bool{
		"a refused child is still deleted from its parent": false,
		"what is not the child is never deleted":           true,
	} {
		t.Run(name, func(t *testing.T) {
			i := Instance{Record: asked.Refused("no\nroom", foreign, start)}
			equal(t, CreateFailed, i.State(start))
			equal(t, "The parent's broker refused: no room", i.Status(start).Description)
			equal(t, !foreign, deleting(i).Record.Last().Nested)
		})
	}
}
