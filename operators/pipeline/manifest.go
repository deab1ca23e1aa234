package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
)

// Render reads git afresh and returns an instance's manifest, exactly as it
// would be posted to the director.
func (p *Pipeline) Render(ctx context.Context, id string) ([]byte, error) {
	i, err := p.load(ctx, subject{id: id}, time.Now())
	if err != nil {
		return nil, err
	}
	return p.renderDeployable(i)
}

// RenderOver is Render, and fails if the result must not be deployed over the
// director's manifest. That is empty if the director has none.
func (p *Pipeline) RenderOver(ctx context.Context, id string, held []byte) ([]byte, error) {
	i, err := p.load(ctx, subject{id: id}, time.Now())
	if err != nil {
		return nil, err
	}
	manifest, err := p.renderDeployable(i)
	if err != nil {
		return nil, err
	}
	if held = normalized(held); len(bytes.TrimSpace(held)) == 0 {
		held = nil
	}
	claim := i.firstClaim(goal{completion.Deploy, i.record.Desired.Epoq})
	if f := cmp.Or(i.refuses(held, claim), p.deployObstacle(i, held, manifest, i.allowances(claim))); f.fails() {
		return nil, i.mustNotDeploy(f)
	}
	return p.unlessDestructive(ctx, i, held, manifest)
}

// RenderGuarded is Render for a CI that does not show the director's manifest. It
// judges the result by the last manifest that git has.
func (p *Pipeline) RenderGuarded(ctx context.Context, id string) ([]byte, error) {
	i, err := p.load(ctx, subject{id: id}, time.Now())
	if err != nil {
		return nil, err
	}
	manifest, err := p.renderDeployable(i)
	if err != nil || !i.actual.HasManifest {
		return manifest, err
	}
	held, err := fs.ReadFile(i.Secrets, i.paths.Held(i.actual))
	if err == nil && completion.IsPlaceholder(held) {
		held, err = fs.ReadFile(i.Secrets, i.paths.Manifest)
	}
	if err != nil {
		return nil, err
	}
	if f := i.staleVariables(held, manifest, i.allowances(i.firstClaim(goal{completion.Deploy, i.record.Desired.Epoq}))); f.fails() {
		return nil, i.mustNotDeploy(f)
	}
	return p.unlessDestructive(ctx, i, held, manifest)
}

func (p *Pipeline) unlessDestructive(ctx context.Context, i instance, held, manifest []byte) ([]byte, error) {
	claim := i.firstClaim(goal{completion.Deploy, i.record.Desired.Epoq})
	f, err := p.guardData(ctx, i, held, manifest, nil, i.allowances(claim))
	if err != nil {
		return nil, err
	}
	if f.fails() {
		return nil, i.mustNotDeploy(f)
	}
	return manifest, nil
}

func (i instance) mustNotDeploy(f failure) error {
	return fmt.Errorf("%s must not be deployed. %s", i.record.Deployment, f.detail)
}

func (p *Pipeline) renderDeployable(i instance) ([]byte, error) {
	id := i.record.InstanceID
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
	files, name, err := p.reader.Template(i.Templates, i.Models, i.record)
	if err != nil {
		return nil, err
	}
	manifest, err := manifests.Files(files).ForPlan(i.record.Desired.PlanID).Render(name)
	if err != nil {
		return nil, err
	}
	if err := verify(manifest, i.record, i.record.Desired.Epoq); err != nil {
		return nil, err
	}
	return manifests.ForDirector(manifest)
}

// verify checks that a manifest is that of an instance at an epoq.
func verify(manifest []byte, rec *record.Record, epoq completion.Epoq) error {
	if err := completion.Verify(manifest, rec.Deployment, epoq); err != nil {
		return err
	}
	if why := markerOf(manifest).Foreign(rec); why != "" {
		return fmt.Errorf("the manifest is not this instance's: %s; coab_completion_marker must repeat the values of coab-vars.yml", why)
	}
	return nil
}

// markerOf returns a manifest's marker, which is zero if it cannot be read.
func markerOf(manifest []byte) record.Marker {
	marker, _ := record.ParseMarker(manifest) // the zero marker is foreign to every instance
	return marker
}

// placeholder stands in the failure file for a manifest that could not be
// rendered, or no longer can be.
func placeholder(rec *record.Record, epoq completion.Epoq) []byte {
	const text = completion.PlaceholderHead + "name: %q\ncoab_completion_marker:\n  epoq: %q\n  instance_id: %q\n"
	return fmt.Appendf(nil, text, rec.Deployment, epoq, rec.InstanceID)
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
