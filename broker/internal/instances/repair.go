package instances

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// RepairOptions say what an operator allows a redeploy, a rollback, an upgrade or an undelete.
type RepairOptions struct {
	// DryRun writes nothing.
	DryRun bool
	// Force lets it break a parameter rule, make a destructive change, or change
	// the plan in a way that the service file refuses.
	Force bool
	// Allow lets it pass the pipeline's check of the director. Drift also overwrites
	// what was changed by hand in a pinned instance's directory.
	Allow record.Allowances
	// VersionOnly makes a rollback undo the last upgrade, and keep the plan and parameters.
	VersionOnly bool
	// SkipPreUpgrade changes the version without the pre_upgrade errands.
	SkipPreUpgrade bool
	// SkipBackup goes without the backup that comes before a change of version or a forced deploy.
	SkipBackup bool
}

// Redeploy deploys an instance's desired values again, under a new epoq. A linked
// instance gets the links that its model needs now.
func (c *Controller) Redeploy(ctx context.Context, id string, options RepairOptions) (Repair, error) {
	repair, err := c.repair(ctx, id, options, lifecycle.Redeploy)
	if err != nil {
		return repair, fmt.Errorf("cannot redeploy instance %q: %w", id, err)
	}
	return repair, nil
}

// Rollback returns an instance to the last values that succeeded, or if its latest
// operation did, to those from before its last change.
func (c *Controller) Rollback(ctx context.Context, id string, options RepairOptions) (Repair, error) {
	decide := lifecycle.Rollback
	if options.VersionOnly {
		decide = lifecycle.RollbackVersion
	}
	repair, err := c.repair(ctx, id, options, decide)
	if err != nil {
		return repair, fmt.Errorf("cannot roll back instance %q: %w", id, err)
	}
	return repair, nil
}

// Upgrade moves an instance to the catalog's version, as a rollout's step would, whatever
// its window. The result is UpToDate if there is nothing to do.
func (c *Controller) Upgrade(ctx context.Context, id string, options RepairOptions) (Repair, error) {
	var version string
	repair, err := c.repair(ctx, id, options, func(i lifecycle.Instance, svc *service.Service, now time.Time) (lifecycle.Decision, error) {
		version = i.Running(now).Version
		return lifecycle.UpgradeNow(i, svc, now)
	})
	switch {
	case errors.Is(err, lifecycle.ErrUpToDate):
		return Repair{InstanceID: id, FromVersion: version, ToVersion: version, UpToDate: true}, nil
	case err != nil:
		return repair, fmt.Errorf("cannot upgrade instance %q: %w", id, err)
	}
	return repair, nil
}

// Undelete brings back a deleted instance whose deployment is still retained.
func (c *Controller) Undelete(ctx context.Context, id string, options RepairOptions) (Repair, error) {
	repair, err := c.repair(ctx, id, options, lifecycle.Undelete)
	if err != nil {
		return repair, fmt.Errorf("cannot bring back instance %q: %w", id, err)
	}
	return repair, nil
}

// Outcome reads git afresh and judges the update of an instance that has an epoq.
func (c *Controller) Outcome(ctx context.Context, id string, epoq completion.Epoq) (completion.Status, error) {
	v, err := c.Fleet.Fresh(ctx)
	if err != nil {
		return completion.Status{}, err
	}
	i, err := v.Instance(id)
	if err != nil {
		return completion.Status{}, err
	}
	token := lifecycle.Token{Kind: record.Update, Epoq: epoq}
	if i.Record == nil || i.Poll(token, v.Now).Token != token {
		return completion.Status{}, fmt.Errorf("the record of instance %q has no update with the epoq %s", id, epoq)
	}
	return i.Poll(token, v.Now).Status, nil
}

type repairer func(lifecycle.Instance, *service.Service, time.Time) (lifecycle.Decision, error)

// repair also returns the description of a repair that it refuses for want of Force.
func (c *Controller) repair(ctx context.Context, id string, options RepairOptions, decide repairer) (repair Repair, err error) {
	if c.Fleet.ReadOnly && !options.DryRun {
		return repair, fleet.ErrReadOnly
	}
	decider := func(v fleet.View, i lifecycle.Instance, sealer *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
		repair, i = Repair{}, sealer.Instance(i, v.ServiceOf(i.Record))
		decision, svc, err := c.decideRepair(v, i, options, decide)
		if err != nil {
			return decision, svc, err
		}
		repair = c.describe(v, i, svc, decision.Record)
		if len(repair.NeedsForce) > 0 && !options.Force && !options.DryRun {
			err = fmt.Errorf("%s; add --force to do it anyway", strings.Join(repair.NeedsForce, "; "))
		}
		return decision, svc, err
	}
	if options.DryRun {
		var v fleet.View
		if v, err = c.Fleet.Fresh(ctx); err == nil {
			_, _, err = c.Decide(v, id, &secret.Sealer{}, decider)
		}
		if errors.Is(err, secret.ErrPending) { // all else has passed
			err = nil
		}
		return repair, lifecycle.Explain(err)
	}
	accepted, err := c.accept(ctx, id, decider)
	if err == nil {
		repair.Epoq = accepted.Record.Desired.Epoq
	}
	return repair, lifecycle.Explain(err)
}

func (c *Controller) decideRepair(v fleet.View, i lifecycle.Instance, options RepairOptions, decide repairer) (decision lifecycle.Decision, svc *service.Service, err error) {
	if i.Record == nil {
		return decision, nil, errors.New("there is no record of it")
	}
	if svc, err = v.Service(i.Record.ServiceID); err != nil {
		return decision, nil, err
	}
	if decision, err = decide(c.keepingDisks(v, i, svc), svc, v.Now); err == nil && i.Superseded() {
		if _, lost := v.Reader.Model(v.Templates, v.Models, svc, decision.Record.Desired); lost != nil {
			decision, err = lifecycle.TakeOver(i, svc, true, v.Now)
		}
	}
	if err == nil && i.State(v.Now) == lifecycle.Deleted {
		err = attach(v, decision.Record, svc)
	}
	if err != nil {
		return decision, nil, err
	}
	if i.MayBeBuiltAnew(c.Fleet.Deployer) && !options.Allow.Missing {
		return decision, nil, fmt.Errorf("%s, so COA may build it anew with empty disks; look at the director, then add --rebuild-missing", i.SignOfRewind())
	}
	rec := decision.Record
	options.Allow.Destructive = options.Force
	decision.Allow(options.Allow)
	if options.SkipPreUpgrade {
		decision.SkipPreUpgrade()
	}
	if options.SkipBackup {
		decision.SkipBackup()
	}
	if decision.ErrandsUnknown {
		err = guessErrands(v, svc, rec)
	}
	return decision, svc, err
}

// guessErrands is for a version whose errands are not on record. It drops the
// post_deploy errands that the model never names, which would fail every deploy. It
// keeps all of pre_delete: a delete that fails loses less than one without its backup.
func guessErrands(v fleet.View, svc *service.Service, rec *record.Record) error {
	model, err := v.Reader.Model(v.Templates, v.Models, svc, rec.Desired)
	if err != nil {
		return err
	}
	words := errandName.FindAllString(string(bytes.Join(slices.Collect(maps.Values(model.Template())), []byte("\n"))), -1)
	errands := &rec.Settings.Errands
	errands.PostDeploy = slices.DeleteFunc(slices.Clone(errands.PostDeploy), func(name string) bool { return !slices.Contains(words, name) })
	rec.Desired.Errands = new(*errands)
	return nil
}

var errandName = regexp.MustCompile(`[\w.-]+`)
