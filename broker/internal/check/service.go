package check

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A serviceCheck is the part of an examination that is about one service.
type serviceCheck struct {
	*examination
	svc       *service.Service
	manifests map[string][]byte // by plan id, of the plans that render here
	usedVars  map[string]bool   // by key
}

func (c serviceCheck) run() {
	c.extensions()
	c.spelling(time.Now())
	if c.svc.Hosted() { // it has no model to try
		for _, plan := range c.svc.Catalog.Plans {
			c.accept(&plan)
		}
	} else {
		c.model()
	}
	c.noteDefaults()
}

func (c serviceCheck) accept(plan *service.Plan) {
	c.Plans = append(c.Plans, c.svc.Name+"/"+plan.Name)
}

// model checks all that only a service with deployments has.
func (c serviceCheck) model() {
	for _, plan := range c.svc.Catalog.Plans {
		c.guardingErrands(&plan)
		c.newVersion(&plan)
		if err := c.planOnEachDirector(&plan); err != nil {
			note(&c.Errors, err)
		} else {
			c.accept(&plan)
		}
	}
	c.noteDisks()
	c.unusedVars()
}

// plan tries the live model, which the author is working on, and also the frozen
// one that instances would get, if that differs.
func (c serviceCheck) plan(plan *service.Plan, director string) error {
	rec := sampleOf(c.svc, plan)
	rec.PlaceOn(director)
	edited, err := c.reader.Edited(c.templates, c.models, c.svc, rec.Desired)
	if err != nil {
		return err
	}
	if len(edited) > 0 {
		note(&c.Warnings, fmt.Errorf("%s: the model was edited after %s was frozen, and the edits reach no instance until you raise maintenance_info.version: %s",
			c.svc.Name, rec.Desired.Frozen, strings.Join(edited, ", ")))
	}
	if err := c.liveModel(plan, *rec); err != nil {
		return err
	}
	frozen, err := c.reader.Model(c.templates, c.models, c.svc, rec.Desired)
	if err != nil || len(edited) == 0 {
		return err
	}
	c.manifests[plan.ID], _, err = renderSample(frozen, rec, c.deployer)
	return err
}

// liveModel tries a sample instance on the model that the author can edit.
func (c serviceCheck) liveModel(plan *service.Plan, rec record.Record) error {
	sample := c.sideOf(c.svc, &rec)
	if sample.Err != nil {
		return sample.Err
	}
	model, files := sample.Model, render.Files(sample.Model, sample.Record)
	var warnings []string
	if c.deployer.RendersForItself() {
		warnings = files.LintNumbers()
	} else {
		warnings = files.Lint(model.Manifest, c.svc.Layout == record.Pinned, record.VarsKeys())
	}
	for _, warning := range warnings {
		note(&c.Warnings, errors.New(placeIn(model, warning)))
	}
	manifest, sampled, err := renderSample(model, sample.Record, c.deployer)
	c.manifests[plan.ID] = manifest
	for _, path := range sampled {
		if key, _, _ := strings.Cut(path, "."); !plan.Schemas.Instance.Create.Requires(key) {
			note(&c.Warnings, fmt.Errorf("%s: the model uses ((parameters.%s)), but the create schema of the plan %s neither requires it nor gives it a default, so a request without it is refused",
				placeIn(model, files.Use(model.Manifest, "parameters."+path)), path, plan.Name))
		}
	}
	if manifest == nil {
		return err
	}
	t := trial{c.svc, plan, model, sample.Record, files, manifest}
	for _, doubt := range c.references(t) {
		note(&c.Warnings, c.on(rec.DirectorName(), doubt))
	}
	note(&c.Warnings, t.sizes()...)
	if c.deployer.ReadsOnlyTheManifest() { // the bosh CLI of another CI can do more
		note(&c.Warnings, t.artifacts()...)
	}
	return err
}

// placeIn gives a text that starts with one of a plan's files the path of what the operator wrote.
func placeIn(model *templates.Model, text string) string {
	if text = model.AsWritten(text); strings.HasPrefix(text, "services/") {
		return text
	}
	return strings.TrimSuffix(model.Dir+"/"+text, "/")
}

// guardingErrands notes those that would fail every upgrade or delete, since COA would not run them, or would run too late.
func (c serviceCheck) guardingErrands(plan *service.Plan) {
	for _, errand := range c.svc.ErrandsOf(plan) {
		if errand.PreDelete && !c.deployer.RunsPreDelete() {
			note(&c.Errors, c.svc.Errorf(errand.Key, "%w", lifecycle.ErrNoPreDelete))
		}
		if !errand.PreUpgrade {
			continue
		}
		if !c.deployer.RunsUpgradeTasks() {
			note(&c.Errors, c.svc.Errorf(errand.Key, "%w", instances.ErrNotUnderCOA))
		} else if c.svc.Layout == record.Linked {
			note(&c.Warnings, c.svc.Errorf(errand.Key, "an edit of a linked model is deployed at once, before the pre_upgrade errands can run: use `layout: pinned`"))
		}
	}
}

// extensions notes the OpenAPI documents that are missing or invalid.
func (c serviceCheck) extensions() {
	for n := range c.svc.Extensions {
		if _, err := extension.Document(c.models, c.svc, &c.svc.Extensions[n]); err != nil {
			note(&c.Errors, err)
		}
	}
}
