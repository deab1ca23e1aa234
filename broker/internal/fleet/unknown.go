package fleet

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/templates/record"
)

// ConfirmUnknown returns an error if the platform must not hear that an id with no record is
// gone: a director has a deployment for it, or cannot say. The platform would forget the
// instance, which a restore has taken from git or another broker has made.
func (v View) ConfirmUnknown(ctx context.Context, id string) error {
	if rec, err := v.Reader.Record(v.Templates, id); rec != nil || err != nil {
		return err
	}
	if removed := v.removedDirector(); removed != nil {
		v.fleet.Log.Warn("an id with no record cannot be confirmed as gone", "instance_id", id, "error", removed)
		return errCannotConfirm
	}
	askable := slices.DeleteFunc(slices.Clone(v.fleet.Directors), func(d *Director) bool { return d.Has == nil })
	if len(askable) == 0 {
		return nil
	}
	names, err := v.deploymentsFor(id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	var group errgroup.Group
	for name := range names {
		for _, d := range askable {
			group.Go(func() error { return v.confirmNoDeployment(ctx, d, name, name == record.OnDemandPrefix+id) })
		}
	}
	return group.Wait()
}

// deploymentsFor returns the names that a deployment of an id with no record may have.
func (v View) deploymentsFor(id string) (map[string]bool, error) {
	catalog, err := v.Catalog()
	if err != nil {
		return nil, err
	}
	names := map[string]bool{record.OnDemandPrefix + id: true}
	for _, svc := range catalog.Services {
		names[svc.DeploymentName(id)] = true
	}
	for name := range names {
		actual, err := v.Reader.Actual(v.Secrets, name)
		if err != nil {
			return nil, err
		}
		if v.Deployer().DeletesOnApproval() && actual.HasManifest { // COAB has deleted it, and it waits for approval
			delete(names, name)
		}
	}
	return names, nil
}

func (v View) confirmNoDeployment(ctx context.Context, d *Director, name string, onDemand bool) error {
	has, err := d.Has(ctx, name)
	switch {
	case err != nil:
		v.fleet.Log.Warn("the director could not confirm that an id with no record has no deployment", "director", d.Name, "deployment", name, "error", err)
		return errCannotConfirm
	case has && onDemand:
		v.fleet.Log.Warn("an id with no record has a deployment that the on-demand broker may have made; `epoq adopt` takes it over", "director", d.Name, "deployment", name)
		return lifecycle.Refuse(lifecycle.Unavailable, "The instance still has a deployment, which this broker has not taken over. Nothing was deleted. Ask the service's operator.")
	case has:
		return fmt.Errorf("the director %s has %s, and git has no record of it: restore the repositories' lost commits; `epoq doctor` says more", d.Name, name)
	}
	return nil
}

var errCannotConfirm = lifecycle.Refuse(lifecycle.Unavailable, "The broker has no record of the instance, and cannot make sure that it is gone. Try again later, or ask the service's operator.")
