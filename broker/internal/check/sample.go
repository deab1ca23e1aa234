package check

import (
	"embed"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/render"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// nothingFrozen stands for the templates repository where the live model is wanted.
var nothingFrozen embed.FS

// sampleOf returns a new instance of a plan, with its schema's defaults.
func sampleOf(svc *service.Service, plan *service.Plan) *record.Record {
	const id = "00000000-0000-4000-8000-000000000000"
	values := record.Values{Epoq: completion.Next(time.Unix(1_000_000_000, 0)), PlanID: plan.ID, Name: "sample", Parameters: plan.Schemas.Instance.Create.Fill(nil)}
	rec := &record.Record{InstanceID: id, Deployment: svc.DeploymentName(id), ServiceID: svc.Catalog.ID, Desired: svc.AtVersion(values, plan.Version())}
	if svc.Parent != nil {
		rec.Parent = record.Parent{InstanceID: "parent-id", Deployment: "parent-deployment"}
	}
	return rec
}

// renderSample gives rec a sample of each parameter that the model turns out to need, and lists those.
func renderSample(model *templates.Model, rec *record.Record, coa bool) (manifest []byte, sampled []string, err error) {
	for {
		_, manifest, err = render.Prepare(model, rec, coa)
		name, _, isParameter := render.ParameterAtFault(err)
		path := strings.TrimPrefix(name, "parameters.")
		if _, has := params.At(rec.Desired.Parameters, path); has || !isParameter || slices.Contains(sampled, path) {
			return manifest, sampled, err
		}
		sampled = append(sampled, path)
		rec.Desired.Parameters = params.Set(rec.Desired.Parameters, path, "sample")
	}
}
