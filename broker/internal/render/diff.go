package render

import (
	"maps"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Difference returns the lines by which a record's manifest differs from the one
// for the values from. What is an instance's own is left out or masked, so that
// instances with the same change get the same lines.
func Difference(v fleet.View, svc *service.Service, rec *record.Record, from record.Values) []string {
	return Between(sidesOf(v, svc, rec, from))
}

// A Side is one of two things to compare: a record with its model, or why
// that cannot be read. The zero Side is nothing at all.
type Side struct {
	Model  *templates.Model
	Record *record.Record
	Err    error
}

// SideOf returns a record with the model that a view has for it.
func SideOf(v fleet.View, svc *service.Service, rec *record.Record) Side {
	model, err := v.Reader.Model(v.Templates, v.Models, svc, rec.Desired)
	return Side{model, rec, err}
}

// Manifest renders the side here, whoever deploys it.
func (s Side) Manifest() ([]byte, error) {
	if s.Err != nil {
		return nil, s.Err
	}
	_, manifest, err := Prepare(s.Model, s.Record, lifecycle.Builtin)
	return manifest, err
}

func sidesOf(v fleet.View, svc *service.Service, rec *record.Record, from record.Values) (before, after Side) {
	old := *rec
	old.Desired, old.Desired.Epoq = from, rec.Desired.Epoq
	return SideOf(v, svc, &old), SideOf(v, svc, rec)
}

// Between is Difference for any two sides.
func Between(from, to Side) []string {
	if lines, err := betweenManifests(from, to); err == nil {
		return lines
	}
	if from.Err != nil || to.Err != nil {
		return []string{"The present manifest cannot be rendered, so the difference is unknown."}
	}
	return manifests.FileChanges(from.files(), to.files()) // only COA can render a model that needs spruce or a hook
}

func betweenManifests(from, to Side) ([]string, error) {
	before, err := from.maskedManifest()
	if err != nil {
		return nil, err
	}
	after, err := to.maskedManifest()
	if err != nil {
		return nil, err
	}
	return manifests.Changes(before, after)
}

// files returns the model's files, with nothing of the instance in them.
func (s Side) files() manifests.Files {
	if s.Record == nil {
		return nil
	}
	files := s.Model.Template()
	maps.Copy(files, s.Model.OwnVars(&record.Record{Deployment: "deployment", InstanceID: "id", Director: s.Record.Director}))
	return files
}

// shortestMasked is the length of the shortest id or epoq that does not turn up by chance.
const shortestMasked = 8

// maskedManifest returns the manifest with variables in the place of the instance's own names.
func (s Side) maskedManifest() ([]byte, error) {
	rec := s.Record
	if rec == nil {
		return nil, nil
	}
	manifest, err := s.Manifest()
	if err != nil {
		return nil, err
	}
	masks := []string{rec.Deployment, "((deployment_name))"}
	mask := func(text, variable string) {
		if len(text) >= shortestMasked {
			masks = append(masks, text, variable)
		}
	}
	mask(rec.Desired.Epoq.String(), "((epoq))")
	mask(rec.Names()[record.DNSNameKey], "((dns_name))")
	mask(rec.InstanceID, "((instance_id))")
	return []byte(strings.NewReplacer(masks...).Replace(string(manifest))), nil
}
