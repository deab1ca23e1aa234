package check

import (
	"embed"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// nothingFrozen stands for the templates repository where the live model is wanted.
var nothingFrozen embed.FS

// sampleOf returns a new instance of a plan, with its schema's defaults, on the first director that offers it.
func sampleOf(svc *service.Service, plan *service.Plan) *record.Record {
	const id = "00000000-0000-4000-8000-000000000000"
	values := record.Values{Epoq: completion.Next(time.Unix(1_000_000_000, 0)), PlanID: plan.ID, Name: "sample", Parameters: plan.Schemas.Instance.Create.Fill(nil)}
	rec := &record.Record{InstanceID: id, Deployment: svc.DeploymentName(id), ServiceID: svc.Catalog.ID, Desired: svc.AtVersion(values, plan.Version())}
	rec.PlaceOn(directorsOf(svc, plan)[0])
	if svc.Parent != nil {
		rec.Parent = record.Parent{InstanceID: "parent-id", Deployment: "parent-deployment"}
	}
	return rec
}

// sample returns a new instance of a plan on the live model.
func (s source) sample(svc *service.Service, plan *service.Plan) render.Side {
	return s.sideOf(svc, sampleOf(svc, plan))
}

func (s source) sideOf(svc *service.Service, rec *record.Record) render.Side {
	model, err := s.reader.Model(nothingFrozen, s.models, svc, rec.Desired)
	return render.Side{Model: model, Record: rec, Err: err}
}

// sampleManifest is nil if a sample does not render here. Check has the error.
func sampleManifest(sample render.Side) []byte {
	if sample.Err != nil {
		return nil
	}
	manifest, _, _ := renderSample(sample.Model, sample.Record, lifecycle.Builtin)
	return manifest
}

// sampleValue stands in for a parameter that has no default, whatever its type.
const sampleValue = "sample"

// renderSample gives rec a sample of each parameter that the model turns out to need, and lists those.
func renderSample(model *templates.Model, rec *record.Record, deployer lifecycle.Deployer) (manifest []byte, sampled []string, err error) {
	for {
		_, manifest, err = render.Prepare(model, rec, deployer)
		name, _, isParameter := render.ParameterAtFault(err)
		path := strings.TrimPrefix(name, "parameters.")
		if _, has := params.At(rec.Desired.Parameters, path); has || !isParameter || slices.Contains(sampled, path) {
			return manifest, sampled, err
		}
		sampled = append(sampled, path)
		rec.Desired.Parameters = params.Set(rec.Desired.Parameters, path, sampleValue)
	}
}
