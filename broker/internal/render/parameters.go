package render

import (
	"io/fs"

	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// ParameterLimits are what limits a service's parameters with no key in its file.
type ParameterLimits struct {
	// OnlyIncrease has the dotted paths of the versions that its schemas or its model name.
	OnlyIncrease []string
	// RefuseUnknown names the plans that refuse a parameter which no schema names and nothing reads.
	RefuseUnknown []string
}

// DefaultLimits returns them for the versions in a service's catalog. coa says that COA renders the model.
func DefaultLimits(reader *templates.Reader, repository, models fs.FS, svc *service.Service, coa bool) (limits ParameterLimits, _ error) {
	if coa || svc.Hosted() {
		return ParameterLimits{OnlyIncrease: svc.RuledByDefault()}, nil
	}
	var all []string
	for _, plan := range svc.Catalog.Plans {
		values := svc.AtVersion(record.Values{PlanID: plan.ID}, plan.Version())
		model, err := reader.Model(repository, models, svc, values)
		if err != nil {
			return ParameterLimits{}, err
		}
		variables, err := Variables(model, plan.ID, nil)
		if err != nil {
			return ParameterLimits{}, err
		}
		if !svc.Intake(values, variables).TakesAll() {
			limits.RefuseUnknown = append(limits.RefuseUnknown, plan.Name)
		}
		all = append(all, variables...)
	}
	limits.OnlyIncrease = svc.RuledByDefault(all...)
	return limits, nil
}
