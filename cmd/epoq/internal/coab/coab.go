// Package coab turns the Cloud Foundry manifest of a COAB installation into
// Epoq's configuration and service files. No password in the manifest gets into
// its files, its report or its errors.
package coab

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
	"github.com/epoq-broker/epoq/templates/yamlfile"
)

// An Import is what a manifest becomes.
type Import struct {
	Brokers []*Broker `json:"brokers"`
	// Unused are the manifest's keys that belong to no broker.
	Unused []scaffold.Unused `json:"unused"`
}

// A Broker is what replaces one COAB application.
type Broker struct {
	Application  string `json:"application"`
	Branch       string `json:"branch"`
	ModelsBranch string `json:"models_branch"`
	// Files are the configuration, and then the service files.
	Files     []scaffold.File   `json:"files"`
	Variables []Variable        `json:"variables"`
	Unused    []scaffold.Unused `json:"unused"`
	Notes     []string          `json:"notes"`
}

// A Variable is one that the configuration reads from the environment.
type Variable struct {
	Name string `json:"name"`
	From string `json:"from"` // where the manifest has its value
}

// Read converts a manifest. name is for messages. One application's files are at
// the top of the output directory; several get a directory each.
func Read(name string, data []byte) (*Import, error) {
	manifest, err := decode(name, data)
	if err != nil {
		return nil, err
	}
	applications, _ := manifest["applications"].([]any)
	inherited, _ := manifest["env"].(map[string]any)
	result := &Import{Unused: []scaffold.Unused{}}
	for _, key := range slices.Sorted(maps.Keys(manifest)) {
		if key != "applications" && key != "env" {
			result.Unused = append(result.Unused, scaffold.Unused{Key: key, Reason: forThePlatform})
		}
	}
	var errs []error
	directories, services := names{}, names{}
	for i, item := range applications {
		attributes, _ := item.(map[string]any)
		c := newConversion(fmt.Sprintf("application-%d", i+1), attributes, inherited)
		if !c.isCOAB() {
			result.Unused = append(result.Unused, scaffold.Unused{Key: c.Application, Reason: "this application is not COAB: it has no git.paas-template.url"})
			continue
		}
		c.convert(services)
		for _, err := range c.errs {
			errs = append(errs, fmt.Errorf("%s: %s: %w", name, c.Application, err))
		}
		result.Brokers = append(result.Brokers, c.Broker)
	}
	if len(result.Brokers) == 0 {
		return nil, fmt.Errorf("%s is not COAB's manifest: nothing under applications has git.paas-template.url in its env; `cf create-app-manifest APP` writes the manifest of a running broker", name)
	}
	if len(result.Brokers) > 1 {
		for _, broker := range result.Brokers {
			dir := directories.unique(broker.Application)
			for i := range broker.Files {
				broker.Files[i].Path = path.Join(dir, broker.Files[i].Path)
			}
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return result, nil
}

// spruceCall matches a line whose value is a spruce operator, outside comments.
var spruceCall = regexp.MustCompile(`(?m)^[^#\n]*(?::|-)[ \t]+["']?\(\([ \t]*(?:grab|concat|file|load|join|vault|param|inject|calc)[ \t]`)

// decode reads the manifest, or the catalog inside it, as JSON's types.
func decode(name string, data []byte) (document map[string]any, err error) {
	if spruceCall.Match(data) {
		return nil, fmt.Errorf("%s is a spruce template, whose (( ... )) have not been rendered: import the manifest that COA generates from it, or the one that `cf create-app-manifest APP` writes", name)
	}
	_, err = yamlfile.Decode(name, data, &document, nil)
	return document, err
}

// names hands out file names that are plain and distinct, whatever the case.
type names map[string]bool

var notPlain = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func (taken names) unique(wanted string) string {
	stem := strings.Trim(notPlain.ReplaceAllString(wanted, "-"), "-_")
	if stem == "" {
		stem = "coab"
	}
	name := stem
	for n := 2; taken[strings.ToLower(name)]; n++ {
		name = fmt.Sprintf("%s-%d", stem, n)
	}
	taken[strings.ToLower(name)] = true
	return name
}
