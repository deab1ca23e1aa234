package work

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
)

// Committable returns a manifest from the director or another CI as git may have it. At a restart
// the director fills in the variables outside properties, and a CI may fill in any. In the place
// of such a manifest comes the one that it was made from, or else its marker alone.
func (s *Source) Committable(ctx context.Context, i Instance, manifest []byte) []byte {
	if len(manifest) == 0 {
		return manifest
	}
	rendered, err := s.Render(i)
	if DigestOf(rendered, err) == DigestOf(manifest, nil) {
		return manifest
	}
	marker := MarkerOf(manifest)
	if i.Record.Adoption != nil && marker.Epoq.IsZero() { // an adapter writes passwords into its manifests
		return Placeholder(i.Record, marker.Epoq)
	}
	sources, sameEpoq := i.sourcesOf(marker, rendered)
	secrets, searched := s.secretsIfKnown(ctx, i)
	inGit := fmt.Sprint(string(rendered), i.Record.AllValues())
	suspect := len(i.Record.Secrets()) > 0 || bytes.Contains(manifest, []byte("((epoq_secret_"))
	filledIn := marker.MayShowSecrets(suspect) || slices.ContainsFunc(sources, func(source []byte) bool { return manifests.FillsIn(source, manifest) })
	checked := searched || len(sources) > 0
	if checked && !filledIn && !secrets.Finds(string(manifest), inGit) {
		return manifest
	}
	for _, source := range sources {
		if sameEpoq && len(manifests.Drift(source, manifest)) == 0 {
			return source
		}
	}
	if marker.MayShowSecrets(suspect) && !marker.MayShowSecrets(false) { // which parameters are secret cannot be told
		return Placeholder(i.Record, marker.Epoq)
	}
	stub, err := markerAlone(marker, i.Record)
	if err != nil || secrets.Finds(string(stub), inGit) {
		return Placeholder(i.Record, marker.Epoq)
	}
	return stub
}

// secretsIfKnown returns no secrets if they cannot be read. Then only a comparison with its sources can clear a manifest.
func (s *Source) secretsIfKnown(ctx context.Context, i Instance) (_ *record.Redaction, known bool) {
	if s.Redactor == nil {
		return &record.Redaction{}, false
	}
	secrets, err := s.Redactor.SecretsOf(ctx, i.Record, nil)
	if err != nil {
		return &record.Redaction{}, false
	}
	return secrets, true
}

// sourcesOf returns the manifests in git that have a marker's epoq, or if there is none all that it has.
func (i Instance) sourcesOf(marker record.Marker, rendered []byte) (sources [][]byte, sameEpoq bool) {
	all := [][]byte{rendered}
	for _, path := range []string{i.Paths.Applied, i.Paths.Manifest, i.Paths.Failure} {
		manifest, _ := fs.ReadFile(i.Secrets, path) // one that is missing is no source
		all = append(all, manifest)
	}
	all = slices.DeleteFunc(all, func(manifest []byte) bool { return len(manifest) == 0 || completion.IsPlaceholder(manifest) })
	same := slices.DeleteFunc(slices.Clone(all), func(manifest []byte) bool { return MarkerOf(manifest).Epoq != marker.Epoq })
	if len(same) > 0 {
		return same, true
	}
	return all, false
}

// markerAlone returns a manifest that has only a marker's values, with references in place of secrets.
func markerAlone(marker record.Marker, rec *record.Record) ([]byte, error) {
	bare := rec.Desired
	bare.Parameters = nil
	values, err := marker.Values(bare)
	if err != nil || values.Parameters == nil {
		return Placeholder(rec, marker.Epoq), err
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
