package runs

import (
	"context"
	"errors"
	"slices"

	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// An Action is an extension that one instance has.
type Action struct {
	Name        string `json:"name"`
	ID          string `json:"id"`
	Description string `json:"description"`

	// An action with runs has these, with its recent runs, newest first.
	Errand   string              `json:"errand,omitempty"`
	Transfer record.TransferKind `json:"transfer,omitempty"`
	Schedule string              `json:"schedule,omitempty"`
	Runs     []Run               `json:"runs,omitzero"`

	// A proxy has Operations, each as "METHOD /path".
	Operations []string `json:"operations,omitempty"`
}

// Actions reads git afresh and returns an instance's extensions. The list is
// valid even when the error names a document or a report that cannot be read.
func (r Runner) Actions(ctx context.Context, id string) ([]Action, error) {
	v, i, err := r.Fleet.LookUp(ctx, id, extension.Available)
	if err == nil {
		err = v.Stale
	}
	if err != nil {
		return nil, lifecycle.About(id, err)
	}
	svc, err := v.Service(i.Record.ServiceID)
	if err != nil {
		return nil, lifecycle.About(id, err)
	}
	runs, err := List(v, id)
	actions := []Action{}
	for n := range svc.Extensions {
		e := &svc.Extensions[n]
		if !svc.Offers(e, i.Running(v.Now).PlanID) {
			continue
		}
		action := Action{Name: e.Name(), ID: e.ID, Description: e.Description, Errand: e.Errand, Transfer: e.Transfer, Schedule: e.Schedule}
		if e.Proxy == nil {
			action.Runs = slices.DeleteFunc(slices.Clone(runs), func(run Run) bool { return run.Extension != action.Name })
		} else if document, unusable := extension.Document(v.Models, svc, e); unusable != nil {
			err = errors.Join(err, unusable)
		} else {
			action.Operations = document.Operations()
		}
		actions = append(actions, action)
	}
	return actions, err
}
