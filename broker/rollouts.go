package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// lastRolloutRetry is long, since a try at auto_upgrade renders the whole fleet.
const lastRolloutRetry = time.Minute

// A setback keeps a replica from repeating, and logging, what has just failed.
type setback struct {
	problem   string
	wait      time.Duration
	notBefore time.Time
}

// runRollouts advances the rollouts in git, until ctx ends.
func (b *Broker) runRollouts(ctx context.Context) {
	setbacks, logged := map[string]setback{}, map[string]bool{}
	for {
		o := &b.options
		templates, secrets := o.Templates.Changed(), o.Secrets.Changed()
		start := time.Now()
		due, unreadable := b.dueRollouts(setbacks)
		logged = b.logOnce([]error{unreadable}, logged)
		rest := min(19*time.Since(start), 2*time.Second) // as in Run
		for _, name := range slices.Sorted(maps.Keys(due)) {
			err := survive(func() error { return due[name](ctx) })
			if err == nil || ctx.Err() != nil {
				delete(setbacks, name)
				continue
			}
			last := setbacks[name]
			if last.problem != err.Error() {
				b.log.Warn("a rollout cannot go on, and will be tried again", "service", name, "error", err)
			}
			wait := min(max(2*last.wait, firstRetry), lastRolloutRetry)
			setbacks[name] = setback{err.Error(), wait, b.now().Add(wait)}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
		select {
		case <-ctx.Done():
			return
		case <-templates:
		case <-secrets:
		case <-time.After(tick):
		}
	}
}

// dueRollouts returns, by service, the work that memory shows to be due, and
// what could not be read. A rollout that only waits costs git no request.
func (b *Broker) dueRollouts(setbacks map[string]setback) (map[string]func(context.Context) error, error) {
	due := map[string]func(context.Context) error{}
	v, err := b.cached()
	if err != nil {
		return due, nil //nolint:nilerr // the stores log why
	}
	records, unreadable := b.reader.Rollouts(v.templates)
	for _, r := range records {
		halted := r.State == templates.RolloutStopped && len(r.InFlight) == 0
		if halted || !r.Ended.IsZero() || v.now.Before(setbacks[r.Service].notBefore) {
			continue
		}
		var change gitstore.Change
		err := survive(func() (err error) {
			change, _, err = b.advance(v, r.Service)
			return err
		})
		if err != nil || change.Message != "" {
			due[r.Service] = func(ctx context.Context) error { return b.advanceRollout(ctx, r.Service) }
		}
	}
	if catalog, err := b.catalog(v); err == nil {
		for _, service := range catalog.Services {
			if due[service.Name] == nil && !v.now.Before(setbacks[service.Name].notBefore) && b.autoUpgradeIsDue(v, service) {
				due[service.Name] = func(ctx context.Context) error { return b.autoUpgrade(ctx, service.Name) }
			}
		}
	}
	return due, unreadable
}

func (b *Broker) advanceRollout(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var announce func()
	err := b.commitFresh(ctx, func(v view) (change gitstore.Change, err error) {
		change, announce, err = b.advance(v, name)
		return change, err
	})
	if err == nil && announce != nil {
		announce()
	}
	return err
}

// advance returns a rollout's next commit, which has no message if there is
// none, and what to log once it has landed. The commit holds both an upgrade and
// its place in the record. So of two replicas that see the same free slot, git
// lets one take it, and the other decides again.
func (b *Broker) advance(v view, name string) (change gitstore.Change, announce func(), err error) {
	before, p, err := b.progress(v, name)
	if p == nil {
		return change, nil, err
	}
	if service := b.serviceNamed(v, name); service != nil {
		// Not the view's time: a window may close while a push keeps losing its race.
		p.Advance(service, b.now(), func(id string) (completion.Epoq, error) {
			accepted, upgrade, err := b.decide(v, id, stepOf(p.Rollout, service))
			if err != nil {
				return completion.Epoq{}, err
			}
			change = upgrade
			change.Message += "Rollout: " + p.ID.String() + "\n"
			return accepted.Record.Last().Epoq, nil
		})
	}
	verb := "record progress of"
	if p.State != before.State {
		verb = map[templates.RolloutState]string{templates.RolloutStopped: "stop", templates.RolloutFinished: "finish"}[p.State]
	}
	err = addRollout(&change, templates.Edits{}, before, p.Rollout, verb)
	return change, func() { b.logProgress(before, p) }, err
}

// progress returns a service's rollout as recorded and as it now stands, or nils.
func (b *Broker) progress(v view, name string) (*templates.Rollout, *rollout.Progress, error) {
	r, err := b.reader.Rollout(v.templates, name)
	if r == nil {
		return nil, nil, err
	}
	fleet, err := b.fleet(v)
	if err != nil {
		return nil, nil, err
	}
	return r, b.observeRollout(v, *r, fleet), nil
}

// observeRollout lets no rollout finish while its service is missing, since
// the fleet then lacks the instances that COAB made.
func (b *Broker) observeRollout(v view, r templates.Rollout, fleet []lifecycle.Instance) *rollout.Progress {
	p := rollout.Observe(r, fleet, v.now)
	if p.State == templates.RolloutFinished && b.serviceNamed(v, r.Service) == nil {
		p.State, p.Ended, p.Skipped = r.State, r.Ended, r.Skipped
	}
	return p
}

// stepOf decides a rollout's step. It returns the service as it is now, under
// which a model that was not frozen for the rollout cannot pass for its version.
func stepOf(r templates.Rollout, service *templates.Service) decider {
	return func(v view, i lifecycle.Instance) (lifecycle.Decision, *templates.Service, error) {
		decision, err := rollout.Step(r, i, service, v.now)
		return decision, service, err
	}
}

// addRollout adds a rollout's record and edits to a change, unless the record is
// as before, which may be nil. A change that has no message yet gets one.
func addRollout(change *gitstore.Change, edits templates.Edits, before *templates.Rollout, r templates.Rollout, verb string) error {
	var was, is templates.Edits
	if before != nil {
		if err := errors.Join(was.PutRollout(*before), is.PutRollout(r)); err != nil {
			return err
		}
		if maps.EqualFunc(was.Write, is.Write, func(a, b templates.File) bool { return slices.Equal(a.Data, b.Data) }) {
			return nil
		}
	}
	if err := edits.PutRollout(r); err != nil {
		return err
	}
	addEdits(change, edits)
	if change.Message == "" {
		change.Message = fmt.Sprintf("%s broker: %s rollout\n\nRollout: %s\n", r.Service, verb, r.ID)
	}
	return nil
}

func (b *Broker) logProgress(before *templates.Rollout, p *rollout.Progress) {
	log := b.log.With("service", p.Service, "rollout", p.ID.String())
	for _, step := range p.Failed {
		if !slices.Contains(before.Failed, step) {
			log.Warn("a rollout's step failed", "instance_id", step.InstanceID, "reason", step.Reason)
		}
	}
	for _, step := range p.InFlight {
		if !slices.Contains(before.InFlight, step) {
			log.Info("a rollout began a step", "instance_id", step.InstanceID, "epoq", step.Epoq.String(), "canary", step.Canary)
		}
	}
	switch p.State {
	case before.State:
	case templates.RolloutStopped:
		log.Error("a rollout has stopped", "reason", p.Reason)
	default:
		log.Info("a rollout has finished", "failed", len(p.Failed))
	}
}

// autoUpgradeIsDue reports whether a service's version has risen above all its
// rollouts', and its latest has made room.
func (b *Broker) autoUpgradeIsDue(v view, service *templates.Service) bool {
	if service.AutoUpgrade == nil {
		return false
	}
	last, err := b.reader.Rollout(v.templates, service.Name)
	if err != nil || len(rollout.Risen(service, last).Versions) == 0 {
		return false
	}
	if last == nil || (&rollout.Progress{Rollout: *last}).Yields() == nil {
		return true
	}
	_, current, _ := b.progress(v, service.Name)
	return current != nil && current.YieldsToRisen(service, v.now)
}

// autoUpgrade starts the rollout that is due, unless another replica does first.
// Its record is written even with no instance to move, so that the version counts
// as seen and an instance that is rolled back later stays so.
func (b *Broker) autoUpgrade(ctx context.Context, name string) error {
	v, err := b.fresh(ctx)
	if err != nil {
		return err
	}
	service := b.serviceNamed(v, name)
	if service == nil || !b.autoUpgradeIsDue(v, service) {
		return nil
	}
	last, err := b.reader.Rollout(v.templates, name)
	if err != nil {
		return err
	}
	r := templates.Rollout{Service: name, Automatic: true, Target: rollout.Risen(service, last), Policy: service.AutoUpgrade.Policy()}
	draft, err := b.draftRollout(ctx, v, service, r, false)
	if err == nil {
		err = b.commitRollout(ctx, draft)
	}
	switch {
	case errors.Is(err, errOvertaken):
		return nil
	case err != nil:
		return fmt.Errorf("auto_upgrade: %w", err)
	}
	b.log.Info("auto_upgrade started a rollout", "service", name, "rollout", draft.ID.String(), "instances", draft.Total, "left_behind", len(draft.plan.LeftBehind))
	return nil
}
