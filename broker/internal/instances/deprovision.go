package instances

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// Deprovision accepts a DELETE.
func (d *Desk) Deprovision(ctx context.Context, req lifecycle.Request) (Accepted, error) {
	ctx, cancel := context.WithTimeout(ctx, fleet.WriteTimeout+fleet.FollowTimeout)
	defer cancel()
	if ahead, known := d.Fleet.Skew(); d.Fleet.Director.Clock != nil && (!known || ahead < -lifecycle.SkewTolerance) {
		_, _ = d.Fleet.DirectorTime(ctx) // correctRetention goes by what is known
	}
	for {
		accepted, refusal := d.accept(ctx, req.InstanceID, func(v fleet.View, i lifecycle.Instance, _ *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
			decision, err := d.decideDelete(v, i, req)
			return decision, nil, err
		})
		if !lifecycle.Is(refusal, lifecycle.Gone) {
			return accepted, refusal
		}
		if err := d.confirmGone(ctx, req); !errors.Is(err, errAppeared) {
			return Accepted{}, cmp.Or(err, refusal)
		}
	}
}

func (d *Desk) decideDelete(v fleet.View, i lifecycle.Instance, req lifecycle.Request) (lifecycle.Decision, error) {
	if err := v.Vanished(i, req.InstanceID); err != nil {
		return lifecycle.Decision{}, err
	}
	if i.Record != nil && i.Record.Hosted() {
		parent, err := v.Parent(i.Record)
		if err != nil {
			return lifecycle.Decision{}, err
		}
		i.Parent = &parent
	}
	decision, err := lifecycle.Deprovision(i, v.ServiceOf(i.Record), req, d.Deployer == lifecycle.COA, v.Now)
	if err != nil || decision.Write == lifecycle.Nothing {
		return decision, err
	}
	if err := d.correctRetention(&decision.Record.Deletion); err != nil {
		return lifecycle.Decision{}, err
	}
	return decision, releaseChildren(v, decision.Record)
}

// correctRetention goes by the director's clock if ours is behind. Otherwise the retention would be short, or over.
func (d *Desk) correctRetention(deletion *record.Deletion) error {
	switch ahead, known := d.Fleet.Skew(); {
	case deletion.RetainUntil.IsZero(), d.Fleet.Director.Clock == nil:
	case !known:
		return lifecycle.Refuse(lifecycle.Unavailable, "The broker has not yet been able to check its clock, by which the instance's data is retained. Try again later.")
	case ahead < -lifecycle.SkewTolerance:
		deletion.RetainUntil = deletion.RetainUntil.Add(-ahead.Round(time.Second))
	}
	return nil
}

var errAppeared = errors.New("the instance has been created meanwhile")

// confirmGone makes sure of an instance that git calls gone, before the platform
// forgets it. The push of a create that timed out may still be on its way, and a
// restore of both repositories leaves only the director to know of an instance.
func (d *Desk) confirmGone(ctx context.Context, req lifecycle.Request) error {
	if err := d.checkDirector(ctx, req); err != nil {
		return err
	}
	return d.Fleet.Fence(ctx, "Confirm that there is no instance id="+req.InstanceID, func(v fleet.View) error {
		i, err := v.Instance(req.InstanceID)
		if err == nil && i.Record != nil && i.Record.Last().Kind != record.Delete {
			return errAppeared
		}
		return err
	})
}

// checkDirector refuses to call an id with no record gone while the director has its deployment.
func (d *Desk) checkDirector(ctx context.Context, req lifecycle.Request) error {
	v, err := d.Fleet.Cached()
	if err != nil || d.Fleet.Director.Has == nil {
		return err
	}
	svc, _ := v.Service(req.ServiceID) // one that the catalog lacks has no deployments to look for
	if rec, err := v.Reader.Record(v.Templates, req.InstanceID); rec != nil || err != nil || svc == nil {
		return err
	}
	name := svc.DeploymentName(req.InstanceID)
	if actual, err := v.Reader.Actual(v.Secrets, name); err != nil || d.Deployer == lifecycle.COA && actual.HasManifest {
		return err // COAB has deleted it, and its deployment waits for approval
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.ReadTimeout)
	defer cancel()
	has, err := d.Fleet.Director.Has(ctx, name)
	if err != nil {
		// Git shows no sign of a restore, and the platform's clean-ups must not wait for a director.
		d.Fleet.Log.Warn("the director could not confirm that an instance with no record has no deployment", "deployment", name, "error", err)
	} else if has {
		return fmt.Errorf("the director has %s, and git has no record of it: restore the repositories' lost commits, or if nobody needs its data run `bosh -d %[1]s delete-deployment`", name)
	}
	return nil
}
