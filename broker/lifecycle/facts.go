package lifecycle

import (
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Facts are what a tenant's request is judged by, besides its instance and its service. The functions
// read git, so a decision calls one only if it needs the answer. An operator's request has none.
type Facts struct {
	Deployer Deployer
	// Variables returns those that the model of some values names. It is nil if the pipeline may read any.
	Variables func(record.Values) ([]string, error)
	// RefusedVersions returns the service's. It is nil for a request that they do not bind.
	RefusedVersions func() ([]string, error)
}

// intake returns what would take the parameters of some values at the instance's next deploy.
func (i Instance) intake(svc *service.Service, facts Facts, v record.Values) (service.Intake, error) {
	if i.Record != nil && i.Record.IsDatabase() {
		return svc.IntakeWithoutBroker(v, nil), nil
	}
	if facts.Variables == nil || svc.Hosted() {
		return service.Intake{}, nil
	}
	if i.OverridesErr != nil {
		return service.Intake{}, SetupError{i.OverridesErr}
	}
	v.Overrides = i.Overrides
	variables, err := facts.Variables(v)
	if err != nil {
		return service.Intake{}, SetupError{err}
	}
	return svc.Intake(v, variables), nil
}

// refuseUnknown refuses a parameter that would be ignored under the values next. One that is
// stored already may be sent as it is, since Kubernetes sends them all each time, or be removed.
func (i Instance) refuseUnknown(svc *service.Service, req Request, next record.Values, stored []record.Values) error {
	sent := WithoutWindow(params.Merge(nil, req.Parameters)) // checkWindow judges that
	for _, v := range stored {
		sent = params.Changes(v.Parameters, sent)
	}
	if len(sent) == 0 {
		return nil
	}
	intake, err := i.intake(svc, req.Facts, next)
	if err != nil {
		return err
	}
	if err := intake.Check(sent); err != nil {
		return Invalid(err)
	}
	return nil
}
