package completion

import (
	"bytes"
	"errors"
	"fmt"

	"gopkg.in/yaml.v3"
)

const markerKey = "coab_completion_marker"

// ReadMarker returns the epoq in a manifest's coab_completion_marker. It is
// zero when the manifest has no marker, or a marker with no epoq.
func ReadMarker(manifest []byte) (Epoq, error) {
	marker, err := topLevel(manifest, markerKey)
	if err != nil || marker.Kind != yaml.MappingNode {
		return Epoq{}, err
	}
	var fields struct {
		Epoq string `yaml:"epoq"`
	}
	if marker.Decode(&fields) != nil {
		// The library's message quotes values, and these are a tenant's.
		return Epoq{}, errors.New(markerKey + " repeats a key, or its epoq is not a string")
	}
	var epoq Epoq
	if err := epoq.UnmarshalText([]byte(fields.Epoq)); err != nil {
		return Epoq{}, fmt.Errorf("%s: %w", markerKey, err)
	}
	return epoq, nil
}

// Verify checks that deploying manifest would change the named deployment and
// no other, and would prove that epoq has arrived.
func Verify(manifest []byte, deployment string, epoq Epoq) error {
	name, err := topLevel(manifest, "name")
	if err != nil {
		return err
	}
	if name.Value != deployment {
		return fmt.Errorf("the manifest's name is not %s, so it would change another deployment: write `name: ((deployment_name))` in the model", deployment)
	}
	marked, err := ReadMarker(manifest)
	switch {
	case err != nil:
		return err
	case marked.IsZero():
		return fmt.Errorf("the manifest has no epoq in its %s: an ops file of the model removes the marker, or sets it without `epoq: ((epoq))`", markerKey)
	case marked != epoq:
		return fmt.Errorf("the manifest's %s has epoq %s where %s is wanted", markerKey, marked, epoq)
	}
	return nil
}

// topLevel returns the value of one top-level key, or a zero node.
// Manifests are large and a fleet has thousands, so it parses only that key's
// lines when they stand alone, and the whole document otherwise.
func topLevel(manifest []byte, key string) (*yaml.Node, error) {
	if lines := blockOf(manifest, key); lines != nil {
		if value, err := valueOf(lines, key); err == nil {
			return value, nil
		}
	}
	return valueOf(manifest, key)
}

// blockOf returns the lines of a top-level key in block style, or nil when the
// key does not start exactly one line.
func blockOf(manifest []byte, key string) []byte {
	var block []byte
	inside := false
	for line := range bytes.Lines(manifest) {
		switch {
		case len(line) > len(key) && string(line[:len(key)]) == key && line[len(key)] == ':':
			if block != nil {
				return nil
			}
			inside = true
		case bytes.IndexByte([]byte(" \t\r\n#"), line[0]) < 0:
			inside = false
		}
		if inside {
			block = append(block, line...)
		}
	}
	return block
}

func valueOf(document []byte, key string) (*yaml.Node, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(document, &root); err != nil {
		return nil, fmt.Errorf("the manifest is not YAML: %w", err)
	}
	var top map[string]yaml.Node
	if root.Kind != 0 && root.Decode(&top) != nil {
		return nil, errors.New("the manifest is not a YAML map with distinct keys")
	}
	value := top[key]
	if value.Kind == yaml.AliasNode {
		return value.Alias, nil
	}
	return &value, nil
}
