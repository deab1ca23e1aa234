package broker

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators"
	"github.com/epoq-broker/epoq/templates"
)

// A Review is the result of checking the services of a repository.
type Review struct {
	// Plans names, as "service/plan", each plan from which an instance can be made.
	Plans []string `json:"plans"`
	// Errors stop a service from being registered or used. Warnings do not.
	Errors   []string `json:"errors"`
	Warnings []string `json:"warnings"`
}

// Check validates the service files in a copy of the templates repository, and
// renders every plan unless coa says that COA does that.
func Check(repository fs.FS, reader *templates.Reader, coa bool) (Review, error) {
	c := checker{reader: reader, templates: repository, models: repository, coa: coa}
	_, err := c.run()
	return c.Review, err
}

// Check is the function Check on the remote, and also compares the services with the configuration.
func (b *Broker) Check(ctx context.Context) (Review, error) {
	v, err := b.fresh(ctx)
	if err != nil {
		return Review{}, err
	}
	c := checker{reader: b.reader, templates: v.templates, models: v.models, coa: b.options.COA}
	services, err := c.run()
	for _, service := range services {
		if service.NestedBroker != nil && !service.Hosted() && b.nested[service.Name] == nil {
			note(&c.Errors, missingNestedLogin(service.Name))
		}
		if service.NeedsCredHub() && b.credhub == nil {
			note(&c.Warnings, fmt.Errorf("%s: bindings will be refused: %w", service.Name, errNoCredHub))
		}
	}
	return c.Review, err
}

type checker struct {
	Review
	reader            *templates.Reader
	templates, models fs.FS
	coa               bool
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

func (c *checker) run() ([]*templates.Service, error) {
	c.Review = Review{Plans: []string{}, Errors: []string{}, Warnings: []string{}}
	catalog, err := c.reader.Catalog(c.models)
	if err != nil {
		return nil, err
	}
	faults, doubts := catalog.Review()
	note(&c.Errors, slices.Concat(catalog.Problems, faults)...)
	note(&c.Warnings, doubts...)
	for _, service := range catalog.Services {
		c.extensions(service)
		for i := range service.Catalog.Plans {
			plan := &service.Catalog.Plans[i]
			if err := c.plan(service, plan); err != nil {
				note(&c.Errors, err)
			} else {
				c.Plans = append(c.Plans, service.Name+"/"+plan.Name)
			}
		}
	}
	return catalog.Services, nil
}

// plan tries the live model, which the author is working on, and also the frozen
// one that instances would get, if that differs.
func (c *checker) plan(service *templates.Service, plan *templates.Plan) error {
	if service.Hosted() {
		return nil
	}
	values := service.AtVersion(templates.Values{Epoq: completion.Next(time.Unix(1, 0)), PlanID: plan.ID, Name: "sample"}, plan.Version())
	edited, err := c.reader.Edited(c.templates, c.models, service, values)
	if err != nil {
		return err
	}
	var nothingFrozen embed.FS
	sources := []fs.FS{nothingFrozen, c.templates}
	if len(edited) > 0 {
		note(&c.Warnings, fmt.Errorf("%s: the model was edited after %s was frozen, and the edits reach no instance until you raise maintenance_info.version: %s",
			service.Name, values.Frozen, strings.Join(edited, ", ")))
	}
	for n, source := range sources {
		model, err := c.reader.Model(source, c.models, service, values)
		if err == nil && (n == 0 || len(edited) > 0) {
			err = c.render(model, service, plan, values)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var unsupplied = regexp.MustCompile(`\(\((previous_values|maintenance_info|parent\.(?:instance_id|deployment))\b`)

// render makes a sample instance with the schema's defaults, and with a sample
// of each other parameter that the model turns out to need.
func (c *checker) render(model *templates.Model, service *templates.Service, plan *templates.Plan, values templates.Values) error {
	if !c.coa {
		for _, warning := range operators.Files(model.Template()).Lint(model.Manifest, service.Layout == templates.Pinned, templates.VarsKeys()) {
			note(&c.Warnings, fmt.Errorf("%s/%s", model.Dir, warning))
		}
	}
	const id = "00000000-0000-4000-8000-000000000000"
	schema := plan.Schemas.Instance.Create
	record := &templates.Record{InstanceID: id, Deployment: service.DeploymentName(id), ServiceID: service.Catalog.ID, Desired: values}
	record.Desired.Parameters = schema.Fill(nil)
	if service.Parent != nil {
		record.Parent = templates.Parent{InstanceID: "parent-id", Deployment: "parent-deployment"}
	}
	sampled := map[string]bool{}
	for {
		_, manifest, err := prepare(model, record, c.coa)
		name, _, isParameter := parameterAtFault(err)
		if match := unsupplied.FindSubmatch(manifest); match != nil {
			note(&c.Warnings, fmt.Errorf("%s: the model uses ((%s)), which a new instance's %s lacks, so the director would look for it in CredHub", model.Dir, match[1], templates.VarsFile))
		}
		if !isParameter || sampled[name] || has(record.Desired.Parameters, name) {
			return err
		}
		sampled[name] = true
		keys := strings.Split(name, ".")[1:]
		record.Desired.Parameters = params.Merge(record.Desired.Parameters, sampleAt(keys))
		if !schema.Requires(keys[0]) {
			note(&c.Warnings, fmt.Errorf("%s: the model uses ((%s)), but the create schema of the plan %s neither requires it nor gives it a default, so a request without it is refused", model.Dir, name, plan.Name))
		}
	}
}

// has reports whether parameters have a value for a name such as "parameters.a.b".
func has(parameters map[string]any, name string) (found bool) {
	var value any = parameters
	for _, key := range strings.Split(name, ".")[1:] {
		object, _ := value.(map[string]any)
		value, found = object[key]
	}
	return found
}

func sampleAt(keys []string) map[string]any {
	if len(keys) == 1 {
		return map[string]any{keys[0]: "sample"}
	}
	return map[string]any{keys[0]: sampleAt(keys[1:])}
}
