package pipeline

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// committable returns a manifest from the director or another CI as git may have it. At a restart
// the director fills in the variables outside properties, and a CI may fill in any. In the place
// of such a manifest comes the one that it was made from, or else its marker alone.
func (p *Pipeline) committable(ctx context.Context, i instance, manifest []byte) []byte {
	if len(manifest) == 0 {
		return manifest
	}
	rendered, err := p.render(i)
	if digestOf(rendered, err) == digestOf(manifest, nil) {
		return manifest
	}
	marker := markerOf(manifest)
	sources, sameEpoq := i.sourcesOf(marker, rendered)
	secrets, searched := p.secretsIfKnown(ctx, i)
	inGit := fmt.Sprint(string(rendered), i.record.AllValues())
	suspect := len(i.record.Secrets()) > 0 || bytes.Contains(manifest, []byte("((epoq_secret_"))
	filledIn := marker.MayShowSecrets(suspect) || slices.ContainsFunc(sources, func(source []byte) bool { return fillsIn(source, manifest) })
	checked := searched || len(sources) > 0
	if checked && !filledIn && !secrets.Finds(string(manifest), inGit) {
		return manifest
	}
	for _, source := range sources {
		if sameEpoq && len(drift(source, manifest)) == 0 {
			return source
		}
	}
	if marker.MayShowSecrets(suspect) && !marker.MayShowSecrets(false) { // which parameters are secret cannot be told
		return placeholder(i.record, marker.Epoq)
	}
	stub, err := markerAlone(marker, i.record)
	if err != nil || secrets.Finds(string(stub), inGit) {
		return placeholder(i.record, marker.Epoq)
	}
	return stub
}

// secretsIfKnown returns no secrets if they cannot be read. Then only a comparison with its sources can clear a manifest.
func (p *Pipeline) secretsIfKnown(ctx context.Context, i instance) (_ *record.Redaction, known bool) {
	if p.redactor == nil {
		return &record.Redaction{}, false
	}
	secrets, err := p.redactor.SecretsOf(ctx, i.record, nil)
	if err != nil {
		return &record.Redaction{}, false
	}
	return secrets, true
}

// sourcesOf returns the manifests in git that have a marker's epoq, or if there is none all that it has.
func (i instance) sourcesOf(marker record.Marker, rendered []byte) (sources [][]byte, sameEpoq bool) {
	all := [][]byte{rendered}
	for _, path := range []string{i.paths.Applied, i.paths.Manifest, i.paths.Failure} {
		manifest, _ := fs.ReadFile(i.Secrets, path) // one that is missing is no source
		all = append(all, manifest)
	}
	all = slices.DeleteFunc(all, func(manifest []byte) bool { return len(manifest) == 0 || completion.IsPlaceholder(manifest) })
	same := slices.DeleteFunc(slices.Clone(all), func(manifest []byte) bool { return markerOf(manifest).Epoq != marker.Epoq })
	if len(same) > 0 {
		return same, true
	}
	return all, false
}

// fillsIn reports whether a manifest has a value where a source has a variable, outside the marker.
func fillsIn(source, manifest []byte) bool {
	var ours, theirs map[yamlValue]yamlValue
	if yamlv2.Unmarshal(source, &ours) != nil || yamlv2.Unmarshal(manifest, &theirs) != nil {
		return true
	}
	delete(ours, "coab_completion_marker")
	return hasValueForVariable(ours, theirs)
}

func hasValueForVariable(ours, theirs yamlValue) bool {
	if theirs == nil {
		return false
	}
	if text, isText := ours.(string); isText {
		return len(variable.FindAllString(fmt.Sprint(theirs), -1)) < len(variable.FindAllString(text, -1))
	}
	their := members(theirs, ours)
	for key, value := range members(ours, theirs) {
		if hasValueForVariable(value, their[key]) {
			return true
		}
	}
	return false
}

// markerAlone returns a manifest that has only a marker's values, with references in place of secrets.
func markerAlone(marker record.Marker, rec *record.Record) ([]byte, error) {
	bare := rec.Desired
	bare.Parameters = nil
	values, err := marker.Values(bare)
	if err != nil || values.Parameters == nil {
		return placeholder(rec, marker.Epoq), err
	}
	stub := *rec
	stub.Desired, stub.History = values, nil
	vars, _, err := stub.Vars(func(name string) string { return name })
	if err != nil {
		return nil, err
	}
	indented := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(string(vars), "---"), "\n"), "\n", "\n  ")
	return []byte(completion.PlaceholderHead + "name: " + rec.Deployment + "\ncoab_completion_marker:" + indented + "\n"), nil
}
