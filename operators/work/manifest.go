package work

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
)

// Render returns an instance's manifest, exactly as it is posted to the director.
func (s *Source) Render(i Instance) ([]byte, error) {
	files, name, err := s.Reader.Template(i.Templates, i.Models, i.Record)
	if err != nil {
		return nil, err
	}
	manifest, err := manifests.Files(files).ForPlan(i.Record.Desired.PlanID).Render(name)
	if err != nil {
		return nil, err
	}
	if err := Verify(manifest, i.Record, i.Record.Desired.Epoq); err != nil {
		return nil, err
	}
	return manifests.ForDirector(manifest)
}

// Verify checks that a manifest is that of an instance at an epoq.
func Verify(manifest []byte, rec *record.Record, epoq completion.Epoq) error {
	if err := completion.Verify(manifest, rec.Deployment, epoq); err != nil {
		return err
	}
	if why := MarkerOf(manifest).Foreign(rec); why != "" {
		return fmt.Errorf("the manifest is not this instance's: %s; coab_completion_marker must repeat the values of coab-vars.yml", why)
	}
	return nil
}

// MarkerOf returns a manifest's marker, which is zero if it cannot be read.
func MarkerOf(manifest []byte) record.Marker {
	marker, _ := record.ParseMarker(manifest) // the zero marker is foreign to every instance
	return marker
}

// Placeholder stands in the failure file for a manifest that could not be
// rendered, or no longer can be.
func Placeholder(rec *record.Record, epoq completion.Epoq) []byte {
	const text = completion.PlaceholderHead + "name: %q\ncoab_completion_marker:\n  epoq: %q\n  instance_id: %q\n"
	return fmt.Appendf(nil, text, rec.Deployment, epoq, rec.InstanceID)
}

// DigestOf identifies the result of a rendering. It goes by the manifest's data
// and not its text, which changes on its way through the bosh CLI.
func DigestOf(manifest []byte, renderErr error) string {
	var data any
	if renderErr != nil {
		data = renderErr.Error()
	} else if yamlv2.Unmarshal(manifest, &data) != nil {
		data = string(manifest)
	}
	sum := sha256.Sum256([]byte(canonical(data)))
	return fmt.Sprintf("%x", sum[:16])
}

func canonical(data any) string {
	var parts []string
	switch v := data.(type) {
	case map[any]any:
		for key, value := range v {
			parts = append(parts, canonical(key)+":"+canonical(value))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, item := range v {
			parts = append(parts, canonical(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case string:
		return fmt.Sprintf("%q", v)
	}
	return fmt.Sprint(data)
}
