package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/deployed"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/disks"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// overrides checks the files of all overrides, as far as that needs no instance.
func (c *examination) overrides() {
	ids, err := c.reader.Overridden(c.models)
	if err != nil {
		note(&c.Errors, err)
	}
	for _, id := range ids {
		overrides, err := c.reader.Overrides(c.models, id)
		if err != nil {
			note(&c.Errors, err)
		}
		files := manifests.Files{}
		for name, text := range overrides {
			files[templates.OverridesDir+"/"+id+"/"+name] = []byte(text)
		}
		if err := files.Parse(); err != nil {
			note(&c.Errors, err)
		}
		for _, warning := range files.Lint("", true, nil) {
			note(&c.Warnings, errors.New(warning))
		}
	}
}

// UnclaimedOverrides says which directories of overrides no deploy will ever read.
func UnclaimedOverrides(v fleet.View) (problems []string) {
	ids, err := v.Reader.Overridden(v.Models)
	if err != nil {
		return []string{err.Error()}
	}
	for _, id := range ids {
		var i lifecycle.Instance
		if rec, err := v.Reader.Record(v.Templates, id); err != nil || rec != nil && !v.Reader.Serves(rec.Service) {
			continue // it is unreadable, or another broker's
		} else if i, err = v.Instance(id); err != nil {
			continue
		}
		why := "no instance has that id"
		switch {
		case i.Record == nil:
		case i.Record.Hosted():
			why = "that instance lives in its parent's deployment"
		case i.State(v.Now) == lifecycle.Deleted && !v.Now.Before(i.Record.Deletion.RetainUntil):
			why = "that instance is deleted"
		default:
			continue
		}
		problems = append(problems, fmt.Sprintf("%.200q is not used: %s. Give the directory the whole id of an instance, or remove it", templates.OverridesDir+"/"+id, why))
	}
	return problems
}

// An overrideTrial is an instance's next deploy, with the overrides of a view and no other change.
type overrideTrial struct {
	before, after render.Side
	// broken is why that deploy would be refused.
	broken error
	lost   disks.Losses
	doubts []error
}

// OverridesRender returns why an instance's next deploy would be refused with its overrides, or nil.
func OverridesRender(v fleet.View, i lifecycle.Instance, svc *service.Service) error {
	return tryOverrides(v, i, svc).broken
}

// tryOverrides reads the overrides from v, whichever view i is from.
func tryOverrides(v fleet.View, i lifecycle.Instance, svc *service.Service) (t overrideTrial) {
	i = new(secret.Sealer).Instance(i, svc) // or a difference could show a secret
	was, is := *i.Record, *i.Record
	was.Desired, is.Desired = i.Running(v.Now), i.Running(v.Now)
	var err error
	if is.Desired.Overrides, err = v.Reader.Overrides(v.Models, is.InstanceID); err != nil {
		return t // examination.overrides has the error
	}
	dir := templates.OverridesDir + "/" + is.InstanceID
	model, err := v.Reader.Model(v.Templates, v.Models, svc, is.Desired)
	var manifest []byte
	var files manifests.Files
	if err == nil {
		if files, manifest, err = render.Prepare(model, &is, lifecycle.Builtin); v.Deployer().RendersForItself() && err != nil {
			t.doubts = append(t.doubts, fmt.Errorf("%s: it cannot be rendered here, so what it does under COA is not known: %w", dir, err))
			return t
		}
	}
	if err != nil {
		t.broken = fmt.Errorf("%s: the instance does not render: %w", dir, err)
		return t
	}
	t.before, t.after = render.SideOf(v, svc, &was), render.Side{Model: model, Record: &is}
	if t.before.Err == nil {
		applied, _ := t.before.Manifest() // lossesBetween says so if there is none
		t.lost = lossesBetween(svc, applied, manifest)
	}
	own, _ := svc.For(is.Desired)
	for _, name := range slices.Sorted(maps.Keys(is.Desired.Overrides)) {
		for _, variable := range templates.VarsDefined(name, []byte(is.Desired.Overrides[name])) {
			if first, _, _ := strings.Cut(variable, "."); files.Use(model.Manifest, first) == "" && !slices.Contains(deployed.FromCredHub(own, nil), first) {
				t.doubts = append(t.doubts, fmt.Errorf("%s/%s: the instance's model does not use ((%s))", dir, name, variable))
			}
		}
	}
	return t
}

// tryAllOverrides tries the overrides of the view next on the instances of the view live.
func (c *examination) tryAllOverrides(live, next fleet.View) error {
	for _, problem := range UnclaimedOverrides(next) {
		note(&c.Warnings, errors.New(problem))
	}
	instances, _, err := running(live) // stranded names the unreadable
	for _, i := range instances {
		overrides, _ := next.Reader.Overrides(next.Models, i.Record.InstanceID) // overrides has the error
		svc := next.ServiceOf(i.Record)
		if svc == nil || i.Record.Hosted() || len(overrides)+len(i.Running(live.Now).Overrides) == 0 {
			continue
		}
		t := tryOverrides(next, i, svc)
		if t.broken != nil {
			note(&c.Errors, t.broken)
		}
		note(&c.Warnings, t.doubts...)
		for _, loss := range t.lost {
			note(&c.Warnings, fmt.Errorf("%s/%s: the instance's next deploy is destructive, and so needs `epoq redeploy --force`: %s", templates.OverridesDir, i.Record.InstanceID, loss))
		}
	}
	return err
}

// An OverrideChange is the difference in one instance's overrides.
type OverrideChange struct {
	Affected
	Files []string `json:"files"`
	// Difference is from the applied manifest to that of its next deploy. It is nil if that is not known.
	Difference []string `json:"difference"`
}

// compareOverrides returns the changes of the files alone.
func compareOverrides(from, to source) []OverrideChange {
	before, _ := from.reader.Overridden(from.models) // check has the errors, or had them
	after, _ := to.reader.Overridden(to.models)
	changes := []OverrideChange{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(before, after)))) {
		was, _ := from.reader.Overrides(from.models, id)
		if is, err := to.reader.Overrides(to.models, id); err == nil && record.ValidID(id) && !maps.Equal(was, is) {
			changes = append(changes, OverrideChange{Affected: Affected{InstanceID: id}, Files: manifests.FileChanges(was, is)})
		}
	}
	return changes
}

// tryChangedOverrides adds to a change of overrides what it does to its instance.
func (t fleetTrial) tryChangedOverrides(i lifecycle.Instance, svc *service.Service) {
	n := slices.IndexFunc(t.Overrides, func(change OverrideChange) bool { return change.InstanceID == i.Record.InstanceID })
	if n < 0 || i.Record.Hosted() {
		return
	}
	change, trial := &t.Overrides[n], tryOverrides(t.next, i, svc)
	change.Affected = t.affected[i.Record.InstanceID]
	if trial.broken != nil {
		note(&t.Errors, trial.broken)
	} else if trial.after.Model != nil {
		change.Difference = render.Between(trial.before, trial.after)
	}
	for _, loss := range trial.lost {
		addTo(&t.Destructive, svc.Name, fmt.Sprintf("with its overrides, %s; only `epoq redeploy --force` deploys that", loss), change.Affected)
	}
}
