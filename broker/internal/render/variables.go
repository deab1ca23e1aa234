package render

import (
	"crypto/sha256"
	"fmt"
	"maps"

	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// Variables returns those that a plan's files name outside the marker. byHand are
// files that somebody has put beside the model's, and may be nil.
func Variables(model *templates.Model, planID string, byHand manifests.Files) ([]string, error) {
	if model.Dangling != nil {
		return nil, model.Dangling
	}
	files := Files(model, &record.Record{Desired: record.Values{PlanID: planID}})
	maps.Copy(files, byHand)
	variables, err := files.ForPlan(planID).References(model.Manifest)
	if err != nil {
		return nil, blame(model, planID, err)
	}
	return variables, nil
}

// Variables is the function of that name. Its result is shared.
func (c *Cache) Variables(model *templates.Model, planID string, byHand manifests.Files) ([]string, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%x %q %q %q", model.Digest(), planID, model.OwnVars(&record.Record{}), byHand))
	return c.variables.load(key, func() ([]string, error) { return Variables(model, planID, byHand) })
}
