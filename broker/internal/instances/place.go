package instances

import (
	"errors"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// ErrNotUnderCOA refuses a deploy of which COA would silently leave out a part.
var ErrNotUnderCOA = errors.New("COA neither runs pre_upgrade errands nor recreates machines; those need pipeline.kind builtin or external")

// Place returns the edits that replace i's desired state with rec's. It
// refuses a state that is over a limit or that no pipeline could deploy.
func (c *Controller) Place(v fleet.View, i lifecycle.Instance, rec *record.Record, svc *service.Service) (templates.Edits, error) {
	if _, err := c.Fleet.DirectorOf(rec); err != nil {
		return templates.Edits{}, err
	}
	if err := lifecycle.Admit(i, rec, svc, v.List, v.Now); err != nil {
		return templates.Edits{}, err
	}
	if i.OverridesErr != nil && !rec.Hosted() {
		return templates.Edits{}, lifecycle.SetupError{Cause: i.OverridesErr}
	}
	if last := rec.Last(); !c.Fleet.Deployer.RunsUpgradeTasks() && (last.PreUpgrade != nil || last.Recreate != "") {
		return templates.Edits{}, lifecycle.SetupError{Cause: ErrNotUnderCOA}
	}
	if !c.Fleet.Deployer.RunsUpgradeTasks() && rec.Last().AwaitsBackup() {
		return templates.Edits{}, lifecycle.SetupError{Cause: lifecycle.ErrNoBackupFirst}
	}
	if rec.Last().Nested && !rec.IsDatabase() {
		if _, err := c.Brokers.For(v, rec); err != nil {
			return templates.Edits{}, err
		}
	}
	if err := keepNestedBroker(v, i, rec); err != nil {
		return templates.Edits{}, err
	}
	var edits templates.Edits
	var err error
	if rec.Hosted() {
		err = edits.PutRecord(rec)
	} else {
		edits, err = c.placeTemplates(v, rec, svc)
	}
	if i.Record != nil && rec.Last().Kind == record.Create {
		edits.Forget(rec.InstanceID) // the bindings and runs of an earlier life
	}
	return edits, err
}

func (c *Controller) placeTemplates(v fleet.View, rec *record.Record, svc *service.Service) (templates.Edits, error) {
	model, err := v.Reader.Model(v.Templates, v.Models, svc, rec.Desired)
	if err != nil {
		return templates.Edits{}, lifecycle.SetupError{Cause: err}
	}
	if name := rec.Desired.Linked; name != "" {
		if rec.Operations[len(rec.Operations)-1].Model, err = modelDigest(v, name); err != nil {
			return templates.Edits{}, lifecycle.SetupError{Cause: err}
		}
	}
	files, err := c.renders.Template(model, rec, c.Fleet.Deployer)
	if name, problem, ok := render.ParameterAtFault(err); ok {
		return templates.Edits{}, lifecycle.Invalid(fmt.Errorf("%s %s", name, problem))
	} else if err != nil {
		return templates.Edits{}, lifecycle.SetupError{Cause: err}
	}
	edits, err := v.Reader.Place(v.Templates, rec, model, files)
	if err != nil {
		return edits, lifecycle.SetupError{Cause: err}
	}
	return edits, nil
}

// keepNestedBroker refuses a version that has none, while only the instance's nested broker can revoke a binding or delete a child.
func keepNestedBroker(v fleet.View, i lifecycle.Instance, rec *record.Record) error {
	if last := rec.Last(); last.Kind != record.Update || last.Allow.Destructive || i.Record == nil {
		return nil
	}
	if i.Record.Nested != record.Provisioned || !i.Record.HasNestedBroker() || rec.HasNestedBroker() {
		return nil
	}
	bindings, bindingsErr := v.Reader.Bindings(v.Templates, rec.InstanceID)
	children, childrenErr := v.Reader.Children(v.Templates, rec.InstanceID)
	if err := errors.Join(bindingsErr, childrenErr); err != nil {
		return err
	}
	bindings = slices.DeleteFunc(bindings, func(b *record.Binding) bool { return b.Request != "" })
	children = slices.DeleteFunc(slices.Clone(children), func(c *record.Record) bool { return !c.Hosted() || c.IsDatabase() || !c.AtNestedBroker() })
	if len(bindings)+len(children) == 0 {
		return nil
	}
	return lifecycle.Refuse(lifecycle.NotPossible, "That version has no broker inside the instance, and only that broker can remove what it has made (bindings: %d, children: %d). "+
		"Unbind and delete those first. The service's operator can leave them behind, with --force.", len(bindings), len(children))
}
