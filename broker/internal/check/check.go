// Package check judges service files, models and overrides, and previews a change of them. It changes nothing.
//
// An error stops a service from being registered or used:
//
//   - in the service file, an unknown key, a wrong value or a missing file;
//   - a catalog that Cloud Foundry would refuse;
//   - a plan or an instance that does not render, and an override that would not be applied;
//   - a nested broker with no login in the configuration.
//
// A warning is about what probably does not do what its author means:
//
//   - files that no plan uses, pasted characters, repeated keys, and numbers that YAML reads with other digits;
//   - "latest" or an unquoted version in the manifest, and a url that will not be uploaded;
//   - variables that nothing supplies or uses, and errands or their instances that the manifest lacks;
//   - schemas with keywords that have no effect, or bounds that nothing fits;
//   - settings that contradict each other, such as maximum_polling_duration below timeout;
//   - bindings or backups that cannot work, and overrides that have no instance or are destructive;
//   - an edit of a frozen version, or a new version that is not higher than one that was used;
//   - changes that strand instances, such as a removed plan or a schema that refuses their parameters.
//
// A note is no fault. It says where a safe default decides for a service. The checks do not know the director's
// configs or releases, so they miss a misspelt job property, and warn of an errand that an add-on brings.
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
	"github.com/epoq-broker/epoq/broker/internal/cloudfoundry"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/nested"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/backups"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Checker also compares services with the configuration and with the instances.
type Checker struct {
	Fleet        *fleet.Fleet
	Bindings     binding.Binder
	CloudFoundry cloudfoundry.Platforms
	Backups      *backups.Catalog // nil without a store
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
	c, err := source{reader, repository, repository, deployer}.examine()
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
	c, err := sourceOf(v).examine()
	if err != nil {
		return c.Review, err
	}
	for _, svc := range c.catalog.Services {
		if svc.HasOwnBroker() && k.Bindings.Brokers[svc.Name] == nil {
			note(&c.Errors, nested.MissingLogin(svc.Name))
		}
		note(&c.Errors, k.backupFaults(svc)...)
		note(&c.Errors, unknownDirectors(v, svc)...)
		note(&c.Warnings, k.doubts(v, svc)...)
	}
	crowded, err := k.nightDoubts(live, c.catalog.Services)
	if err != nil {
		return c.Review, err
	}
	note(&c.Warnings, crowded...)
	note(&c.Warnings, k.storeDoubts(ctx, c.catalog.Services)...)
	conflicts, unread, err := k.catalogConflicts(ctx, live, c.catalog)
	if err != nil {
		return c.Review, err
	}
	note(&c.Errors, conflicts...)
	note(&c.Warnings, unread...)
	if doubt := k.scopeDoubt(ctx, v, c.catalog.Services); doubt != nil {
		note(&c.Warnings, doubt)
	}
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
	c, err := sourceOf(v).examineServices()
	return c.Errors, err
}

// A source is one state of the service files and models, with where its versions are frozen and who deploys it.
type source struct {
	reader            *templates.Reader
	templates, models fs.FS
	deployer          lifecycle.Deployer
}

func sourceOf(v fleet.View) source { return source{v.Reader, v.Templates, v.Models, v.Deployer()} }

// An examination collects the review of a source.
type examination struct {
	source
	Review
	catalog *service.Catalog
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

// examine reviews all that needs neither the configuration nor an instance.
func (s source) examine() (*examination, error) {
	c, err := s.examineServices()
	c.overrides()
	return c, err
}

func (s source) examineServices() (_ *examination, err error) {
	c := &examination{source: s, Review: Review{Plans: []string{}, Errors: []string{}, Warnings: []string{}, Notes: []string{}}}
	if c.catalog, err = s.reader.Catalog(s.models); err != nil {
		return c, err
	}
	faults, doubts := c.catalog.Review()
	note(&c.Errors, slices.Concat(c.catalog.Problems, faults)...)
	note(&c.Warnings, doubts...)
	for _, svc := range c.catalog.Services {
		serviceCheck{examination: c, svc: svc, manifests: map[string][]byte{}, usedVars: map[string]bool{}}.run()
	}
	c.unusedFiles()
	return c, nil
}

// unusedFiles names the files that look as if they should count, and do not.
func (c *examination) unusedFiles() {
	for _, file := range service.Unread(c.models) {
		note(&c.Warnings, fmt.Errorf("%s: this file is not read; give it the ending .yml", file))
	}
	if len(c.catalog.Problems) > 0 { // the service that is missing may use any of them
		return
	}
	byModel := map[string][]*service.Service{}
	for _, svc := range c.catalog.Services {
		byModel[svc.Model] = append(byModel[svc.Model], svc)
	}
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		unused, _ := c.reader.Unused(c.models, byModel[model], c.deployer.RendersForItself()) // a model that cannot be read is among the errors
		for _, file := range unused {
			note(&c.Warnings, fmt.Errorf("%s: no plan uses this file; %s", file.Path, file.Advice))
		}
	}
}
