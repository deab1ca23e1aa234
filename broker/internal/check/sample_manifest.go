package check

import (
	"io/fs"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// StandIn is the value of a sample's parameter that has no default.
const StandIn = sampleValue

// SampleManifest renders a new instance of a plan on the live model, once adjust has had its record.
// A parameter that the model needs, and that the record lacks, gets StandIn.
func SampleManifest(reader *templates.Reader, models fs.FS, svc *service.Service, plan *service.Plan, adjust func(*record.Record)) ([]byte, error) {
	rec := sampleOf(svc, plan)
	adjust(rec)
	model, err := reader.Model(nothingFrozen, models, svc, rec.Desired)
	if err != nil {
		return nil, err
	}
	manifest, _, err := renderSample(model, rec, lifecycle.Builtin)
	return manifest, err
}
