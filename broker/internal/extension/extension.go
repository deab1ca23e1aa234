// Package extension finds the extension that a request names, has its OpenAPI
// document, and passes a proxy's calls on. Package runs has the errands.
package extension

import (
	"context"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/service"
)

var errCatalogIncomplete = lifecycle.Refuse(lifecycle.Unavailable, "The extension is unavailable until the operator has fixed the broker's catalog.")

// A Target is the instance and the extension that a request names.
type Target struct {
	lifecycle.Instance
	View      fleet.View
	Service   *service.Service
	Extension *service.Extension
}

// LookUp reads git afresh, and returns an instance's extension or a refusal.
func LookUp(ctx context.Context, f *fleet.Fleet, instanceID, name string) (Target, error) {
	v, i, err := f.LookUp(ctx, instanceID, Available)
	if err != nil {
		return Target{}, err
	}
	t, err := Of(v, i, name)
	if err != nil {
		return Target{}, v.UnlessStale(err)
	}
	return t, nil
}

// Available decides whether an instance in a state has extensions, busy or not.
func Available(state lifecycle.State) error {
	if state == lifecycle.Creating {
		return nil
	}
	return lifecycle.FetchBinding(state)
}

// Of returns an extension that the instance's plan has, or a refusal.
func Of(v fleet.View, i lifecycle.Instance, name string) (Target, error) {
	if err := Available(i.State(v.Now)); err != nil {
		return Target{}, err
	}
	catalog, err := v.Catalog()
	if err != nil {
		return Target{}, err
	}
	if svc := catalog.ByID(i.Record.ServiceID); svc != nil {
		if e := svc.Extension(name); e != nil && svc.Offers(e, i.Running(v.Now).PlanID) {
			return Target{i, v, svc, e}, nil
		}
	} else if catalog.Incomplete {
		return Target{}, errCatalogIncomplete
	}
	return Target{}, lifecycle.Refuse(lifecycle.NotFound, "The instance's plan has no extension %.100q.", name)
}
