// Package check judges service files, models and overrides, and previews a change of them. It changes nothing.
package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/binding"
	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Checker also compares services with the configuration and with the instances.
type Checker struct {
	Fleet    *fleet.Fleet
	Bindings binding.Binder
}

// A Review is the result of checking the services of a repository.
type Review struct {
	// Plans names, as "service/plan", each plan from which an instance can be made.
	Plans []string `json:"plans"`
	// Errors stop a service from being registered or used. Warnings do not.
	Errors   []string `json:"errors"`
	Warnings []string `json:"warnings"`
	// Notes say where a safe default decides for a service, and which key would change that.
	Notes []string `json:"notes"`
}

// Check validates the service files in a copy of the templates repository, and
// renders every plan unless the deployer does that for itself.
func Check(repository fs.FS, reader *templates.Reader, deployer lifecycle.Deployer) (Review, error) {
	c := examination{reader: reader, templates: repository, models: repository, deployer: deployer}
	_, err := c.run()
	c.overrides()
	return c.Review, err
}

// Check is the function Check on the remote, or on a working copy in its place if that is not
// nil. It also compares the services with the configuration, and with the instances.
func (k Checker) Check(ctx context.Context, checkout fs.FS) (Review, error) {
	live, err := k.Fleet.Fresh(ctx)
	if err != nil {
		return Review{}, err
	}
	v := live
	if checkout != nil {
		v = live.Trying(checkout)
	}
	c := examination{reader: v.Reader, templates: v.Templates, models: v.Models, deployer: k.Fleet.Deployer}
	services, err := c.run()
	if err != nil {
		return c.Review, err
	}
	for _, svc := range services {
		if svc.HasOwnBroker() && k.Bindings.Brokers[svc.Name] == nil {
			note(&c.Errors, nested.MissingLogin(svc.Name))
		}
		note(&c.Warnings, k.doubts(v, svc)...)
	}
	if doubt := k.scopeDoubt(ctx, v, services); doubt != nil {
		note(&c.Warnings, doubt)
	}
	c.overrides()
	if err := c.tryAllOverrides(live, v); err != nil {
		return c.Review, err
	}
	stranded, err := k.stranded(live, v)
	for _, group := range stranded {
		note(&c.Warnings, errors.New(group.String()))
	}
	return c.Review, err
}

// Errors returns those of the service files and models of a view.
func Errors(v fleet.View) ([]string, error) {
	c := examination{reader: v.Reader, templates: v.Templates, models: v.Models, deployer: v.Deployer()}
	_, err := c.run()
	return c.Errors, err
}

// An examination collects the review of one copy of the repository.
type examination struct {
	Review
	reader            *templates.Reader
	templates, models fs.FS
	deployer          lifecycle.Deployer
	manifests         map[string][]byte // of the service at hand, by plan id
	usedVars          map[string]bool   // of the service at hand, by key
}

// note adds each line of errors to a list, once.
func note(list *[]string, errs ...error) {
	for _, err := range errs {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			if !slices.Contains(*list, line) {
				*list = append(*list, line)
			}
		}
	}
}

func (c *examination) run() ([]*service.Service, error) {
	c.Review = Review{Plans: []string{}, Errors: []string{}, Warnings: []string{}, Notes: []string{}}
	catalog, err := c.reader.Catalog(c.models)
	if err != nil {
		return nil, err
	}
	faults, doubts := catalog.Review()
	note(&c.Errors, slices.Concat(catalog.Problems, faults)...)
	note(&c.Warnings, doubts...)
	for _, svc := range catalog.Services {
		c.extensions(svc)
		c.preUpgradeErrands(svc)
		c.manifests, c.usedVars = map[string][]byte{}, map[string]bool{}
		for i := range svc.Catalog.Plans {
			plan := &svc.Catalog.Plans[i]
			if err := c.plan(svc, plan); err != nil {
				note(&c.Errors, err)
			} else {
				c.Plans = append(c.Plans, svc.Name+"/"+plan.Name)
			}
		}
		c.noteDefaults(svc)
		c.unusedVars(svc)
	}
	c.unusedFiles(catalog)
	return catalog.Services, nil
}

// plan tries the live model, which the author is working on, and also the frozen
// one that instances would get, if that differs.
func (c *examination) plan(svc *service.Service, plan *service.Plan) error {
	if svc.Hosted() {
		return nil
	}
	values := sampleOf(svc, plan).Desired
	edited, err := c.reader.Edited(c.templates, c.models, svc, values)
	if err != nil {
		return err
	}
	sources := []fs.FS{nothingFrozen, c.templates}
	if len(edited) > 0 {
		note(&c.Warnings, fmt.Errorf("%s: the model was edited after %s was frozen, and the edits reach no instance until you raise maintenance_info.version: %s",
			svc.Name, values.Frozen, strings.Join(edited, ", ")))
	}
	for n, source := range sources {
		model, err := c.reader.Model(source, c.models, svc, values)
		if err == nil && (n == 0 || len(edited) > 0) {
			err = c.render(model, svc, plan, n == 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// render tries a sample instance. live says that the model is the one that the author can edit.
func (c *examination) render(model *templates.Model, svc *service.Service, plan *service.Plan, live bool) error {
	rec := sampleOf(svc, plan)
	files := render.Files(model, rec)
	if live && !c.deployer.RendersForItself() {
		for _, warning := range files.Lint(model.Manifest, svc.Layout == record.Pinned, record.VarsKeys()) {
			note(&c.Warnings, errors.New(placeIn(model, warning)))
		}
	}
	manifest, sampled, err := renderSample(model, rec, c.deployer.RendersForItself())
	c.manifests[plan.ID] = manifest
	if !live {
		return err
	}
	for _, path := range sampled {
		if key, _, _ := strings.Cut(path, "."); !plan.Schemas.Instance.Create.Requires(key) {
			note(&c.Warnings, fmt.Errorf("%s: the model uses ((parameters.%s)), but the create schema of the plan %s neither requires it nor gives it a default, so a request without it is refused",
				placeIn(model, files.Use(model.Manifest, "parameters."+path)), path, plan.Name))
		}
	}
	if manifest != nil {
		note(&c.Warnings, c.references(trial{svc, plan, model, rec, files, manifest})...)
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

// unusedFiles names the files that look as if they should count, and do not.
func (c *examination) unusedFiles(catalog *service.Catalog) {
	for _, file := range service.Unread(c.models) {
		note(&c.Warnings, fmt.Errorf("%s: this file is not read; give it the ending .yml", file))
	}
	if len(catalog.Problems) > 0 { // the service that is missing may use any of them
		return
	}
	byModel := map[string][]*service.Service{}
	for _, svc := range catalog.Services {
		byModel[svc.Model] = append(byModel[svc.Model], svc)
	}
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		unused, _ := c.reader.Unused(c.models, byModel[model], c.deployer.RendersForItself()) // a model that cannot be read is among the errors
		for _, file := range unused {
			note(&c.Warnings, fmt.Errorf("%s: no plan uses this file; %s", file.Path, file.Advice))
		}
	}
}

// preUpgradeErrands notes those that would fail every upgrade, since COA would not run them, or would run too late.
func (c *examination) preUpgradeErrands(svc *service.Service) {
	for n := range svc.Catalog.Plans {
		for _, errand := range svc.ErrandsOf(&svc.Catalog.Plans[n]) {
			switch {
			case !errand.PreUpgrade:
			case !c.deployer.RunsUpgradeTasks():
				note(&c.Errors, svc.Errorf(errand.Key, "%w", instances.ErrNotUnderCOA))
			case svc.Layout == record.Linked:
				note(&c.Warnings, svc.Errorf(errand.Key, "an edit of a linked model is deployed at once, before the pre_upgrade errands can run: use `layout: pinned`"))
			}
		}
	}
}

// extensions notes the OpenAPI documents of a service that are missing or invalid.
func (c *examination) extensions(svc *service.Service) {
	for n := range svc.Extensions {
		if _, err := extension.Document(c.models, svc, &svc.Extensions[n]); err != nil {
			note(&c.Errors, err)
		}
	}
}
