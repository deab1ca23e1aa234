package instances

import (
	"context"
	"errors"
	"fmt"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/service"
)

// An Adoption is a deployment that has been compared with its model, and is ready to be recorded.
type Adoption struct {
	// Request has the secret parameters in clear.
	Request lifecycle.Request
	Found   lifecycle.Found
	// After is the epoq of the record's last operation at the time of that comparison, or zero.
	After completion.Epoq
}

// ErrOvertaken says that an instance's record has changed since its deployment was compared.
var ErrOvertaken = errors.New("its record has changed meanwhile: run the command again")

// Adopt commits an adoption, and enables its deploy.
func (c *Controller) Adopt(ctx context.Context, a Adoption) error {
	_, err := c.accept(ctx, a.Request.InstanceID, a.decide)
	return err
}

// TryAdoption returns what would refuse an adoption, and changes nothing.
func (c *Controller) TryAdoption(v fleet.View, a Adoption) error {
	_, _, err := c.Decide(v, a.Request.InstanceID, &secret.Sealer{}, a.decide)
	if errors.Is(err, secret.ErrPending) {
		return nil
	}
	return err
}

func (a Adoption) decide(v fleet.View, i lifecycle.Instance, sealer *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
	svc, err := v.Service(a.Request.ServiceID)
	if err != nil {
		return lifecycle.Decision{}, nil, err
	}
	decision, err := a.Draft(v, i, svc)
	if err != nil {
		return decision, nil, err
	}
	decision.Record = sealer.Instance(lifecycle.Instance{Record: decision.Record}, svc).Record
	return decision, svc, nil
}

// Draft decides an adoption, and leaves its secret parameters in clear.
func (a Adoption) Draft(v fleet.View, i lifecycle.Instance, svc *service.Service) (_ lifecycle.Decision, err error) {
	if i.Record != nil && i.Record.Last().Epoq != a.After {
		return lifecycle.Decision{}, ErrOvertaken
	}
	if i.Record == nil {
		if err := CheckUnclaimed(v, a.Request.InstanceID, a.Found.Deployment); err != nil {
			return lifecycle.Decision{}, err
		}
		if i.Actual, err = v.Reader.Actual(v.Secrets, a.Found.Deployment); err != nil { // a report may outlast a record
			return lifecycle.Decision{}, err
		}
	}
	return lifecycle.AdoptDeployment(i, svc, a.Request, a.Found, v.Now)
}

// CheckUnclaimed refuses a deployment, or an id that seems to have no instance, of which git has something.
func CheckUnclaimed(v fleet.View, id, deployment string) error {
	if err := v.KnownLost(id); err != nil {
		return err
	}
	switch foreign, err := v.Reader.Record(v.Templates, id); {
	case err != nil:
		return err
	case foreign != nil:
		return fmt.Errorf("its id is that of an instance of the service %s, which another broker serves", foreign.Service)
	}
	if v.Reader.Recorded(v.Templates)[deployment] {
		return errors.New("it belongs to another instance, whose record names it")
	}
	occupied, err := v.Reader.Occupied(v.Templates, v.Secrets, deployment)
	if occupied {
		return fmt.Errorf("git has files under %s, which are not this instance's: `epoq doctor` may say whose", v.Reader.Paths(deployment).Dir)
	}
	return err
}
