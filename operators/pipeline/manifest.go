package pipeline

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators"
	"github.com/epoq-broker/epoq/templates"
)

// Render reads git afresh and returns an instance's manifest, exactly as it
// would be posted to the director.
func (p *Pipeline) Render(ctx context.Context, id string) ([]byte, error) {
	i, err := p.load(ctx, subject{id: id}, time.Now())
	if err != nil {
		return nil, err
	}
	if i.record.Hosted() {
		return nil, fmt.Errorf("instance %s has no manifest: it lives on its parent's deployment", id)
	}
	if i.record.Deletion.Dismantled {
		return nil, fmt.Errorf("instance %s has no templates to render: a delete has removed them", id)
	}
	manifest, err := p.render(i)
	if err != nil {
		return nil, fmt.Errorf("rendering %s: %w", i.record.Deployment, err)
	}
	return manifest, nil
}

func (p *Pipeline) render(i instance) ([]byte, error) {
	files, name, err := p.reader.Template(i.templates, i.models, i.record)
	if err != nil {
		return nil, err
	}
	manifest, err := operators.Files(files).ForPlan(i.record.Desired.PlanID).Render(name)
	if err != nil {
		return nil, err
	}
	if err := verify(manifest, i.record, i.record.Desired.Epoq); err != nil {
		return nil, err
	}
	return operators.ForDirector(manifest)
}

// verify checks that a manifest is that of an instance at an epoq.
func verify(manifest []byte, record *templates.Record, epoq completion.Epoq) error {
	if err := completion.Verify(manifest, record.Deployment, epoq); err != nil {
		return err
	}
	if why := markerOf(manifest).foreign(record); why != "" {
		return fmt.Errorf("the manifest is not this instance's: %s; coab_completion_marker must repeat the values of coab-vars.yml", why)
	}
	return nil
}

// A marker says whose a manifest is. A model may leave out all but the epoq, and
// COAB wrote no epoq. A marker that cannot be read is zero.
type marker struct {
	epoq       completion.Epoq
	InstanceID string `yaml:"instance_id"`
	Context    struct {
		Organization string `yaml:"organization_guid"`
		Space        string `yaml:"space_guid"`
	} `yaml:"context"`
}

func markerOf(manifest []byte) marker {
	var parsed struct {
		Marker marker `yaml:"coab_completion_marker"`
	}
	err := yamlv2.Unmarshal(manifest, &parsed)
	if _, partial := errors.AsType[*yamlv2.TypeError](err); err != nil && !partial {
		return marker{}
	}
	if parsed.Marker.epoq, err = completion.ReadMarker(manifest); err != nil {
		return marker{}
	}
	return parsed.Marker
}

// foreign says why the manifest that bears m is not that of a record's instance,
// or is "". An id is not proof enough: once a repository has lost a record,
// another tenant can ask for the same id.
func (m marker) foreign(record *templates.Record) string {
	// A name that is no plain id is altered on its way into a manifest.
	differs := func(marked, recorded string) bool {
		return marked != "" && templates.ValidID(recorded) && marked != recorded
	}
	switch {
	case m.epoq.IsZero() && m.InstanceID == "":
		return "its manifest has no readable coab_completion_marker"
	case differs(m.InstanceID, record.InstanceID):
		return fmt.Sprintf("its marker is that of instance %.255q", m.InstanceID)
	case differs(m.Context.Organization, record.Organization), differs(m.Context.Space, record.Space):
		return "its marker names another organization or space"
	}
	return ""
}

// placeholder stands in the failure file for a manifest that could not be
// rendered, or no longer can be.
func placeholder(record *templates.Record, epoq completion.Epoq) []byte {
	const text = "# The manifest of this epoq is not available.\nname: %q\ncoab_completion_marker:\n  epoq: %q\n  instance_id: %q\n"
	return fmt.Appendf(nil, text, record.Deployment, epoq, record.InstanceID)
}

// normalized undoes what an editor or shell on Windows does to a file.
func normalized(manifest []byte) []byte {
	return bytes.ReplaceAll(bytes.TrimPrefix(manifest, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))
}

// digestOf identifies the result of a rendering. It goes by the manifest's data
// and not its text, which changes on its way through the bosh CLI.
func digestOf(manifest []byte, renderErr error) string {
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
