package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/instances"
	"github.com/epoq-broker/epoq/broker/internal/secret"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
	"github.com/epoq-broker/epoq/templates/service"
)

// decisionTime is how long a rollout goes on adding upgrades to a commit. Other writers wait meanwhile.
const decisionTime = 150 * time.Millisecond

// Advance makes the next commit of a service's rollout, if it has one.
func (c Controller) Advance(ctx context.Context, name string) error {
	return c.advance(ctx, name, &queue{})
}

func (c Controller) advance(ctx context.Context, name string, q *queue) error {
	ctx, cancel := context.WithTimeout(ctx, background.StepTimeout)
	defer cancel()
	var announce func()
	var last error
	err := c.Instances.Vaults.With(ctx, func(sealer *secret.Sealer) error {
		last = c.Fleet.Commit(ctx, func(v fleet.View) (change gitstore.Change, err error) {
			change, announce, err = c.nextCommit(v, name, q, sealer, decisionTime)
			return change, err
		})
		return last
	})
	if pending, unstored := errors.AsType[pendingStep](last); unstored && len(c.Fleet.Directors) > 1 {
		q.noteCredHubFailure(pending.director, c.Fleet.Now())
	}
	if err == nil && announce != nil {
		announce()
	}
	return err
}

// nextCommit returns a rollout's next commit, which has no message if there is none, and
// what to log once it has landed. Upgrades and their places in the record are one commit. So
// of two replicas that see the same free place, git lets one take it, and the other decides
// again. After the first, upgrades are added for a time.
func (c Controller) nextCommit(v fleet.View, name string, q *queue, sealer *secret.Sealer, adding time.Duration) (change gitstore.Change, announce func(), err error) {
	before, err := v.Reader.Rollout(v.Templates, name)
	if before == nil {
		return change, nil, err
	}
	svc := v.ServiceNamed(name)
	p, steps, decided := q.glance(v, *before), batch{}, false
	if p != nil {
		steps = c.startSteps(v, p, svc, sealer, q.credHubs, adding)
		full := len(p.InFlight) > 0 && !p.hasRoom(v.Now)
		decided = full || steps.pending != nil || len(steps.upgrades) > 0
	}
	// Only the whole fleet shows that nothing is left to start, or that a stage is over.
	if !decided {
		if _, p, err = progressOf(v, name); err != nil {
			return change, nil, err
		}
		q.fill(p, svc, v.Now)
		steps = c.startSteps(v, p, svc, sealer, q.credHubs, adding)
	}
	if steps.pending != nil {
		return change, nil, steps.pending
	}
	verb := "record progress of"
	if p.State != before.State {
		verb = map[record.RolloutState]string{record.RolloutStopped: "stop", record.RolloutFinished: "finish"}[p.State]
	}
	change = steps.commit(p.Rollout)
	err = addRollout(&change, templates.Edits{}, before, p.Rollout, verb)
	return change, func() { c.logProgress(before, p) }, err
}

// A batch is the upgrades that one commit starts.
type batch struct {
	upgrades []gitstore.Change
	// pending says that the first must wait until its secrets are stored.
	pending error
}

func (c Controller) startSteps(v fleet.View, p *progress, svc *service.Service, sealer *secret.Sealer, failures credHubFailures, adding time.Duration) (b batch) {
	if svc == nil {
		return b
	}
	var enough time.Time
	p.silent = silentDirectors(c.Fleet)
	// Not the view's time: a window may close while a push keeps losing its race.
	p.Advance(svc, c.Fleet.Now(), func(id string) (completion.Epoq, error) {
		rec, _ := v.Reader.Record(v.Templates, id) // Decide returns the error
		if failures.isRecent(rec.DirectorName(), v.Now) {
			return completion.Epoq{}, errCredHubFailed
		}
		first := len(b.upgrades) == 0
		if !first && !time.Now().Before(enough) {
			return completion.Epoq{}, errEnough
		}
		if !first { // one whose secrets must be stored first goes with the next commit
			sealer = &secret.Sealer{}
		}
		accepted, upgrade, err := c.Instances.Decide(v, id, sealer, c.stepOf(p.Rollout, svc))
		switch {
		case errors.Is(err, secret.ErrPending):
			if first {
				b.pending = pendingStep{err, rec.DirectorName()}
			}
			return completion.Epoq{}, errEnough
		case err != nil:
			return completion.Epoq{}, err
		case first:
			enough = time.Now().Add(adding)
		}
		b.upgrades = append(b.upgrades, upgrade)
		return accepted.Record.Last().Epoq, nil
	})
	return b
}

func (b batch) commit(r record.Rollout) (change gitstore.Change) {
	if len(b.upgrades) > 0 {
		change = fleet.Together(fmt.Sprintf("%s broker: update %d instances", r.Service, len(b.upgrades)), b.upgrades)
		fleet.RolloutTrailer.AddTo(&change, r.ID.String())
	}
	return change
}

// progressOf returns a service's rollout as recorded and as it now stands, or nils.
func progressOf(v fleet.View, name string) (*record.Rollout, *progress, error) {
	r, err := v.Reader.Rollout(v.Templates, name)
	if r == nil {
		return nil, nil, err
	}
	list, err := v.List()
	if err != nil {
		return nil, nil, err
	}
	return r, observeIn(v, *r, list), nil
}

// observeIn lets no rollout finish while its service is missing, since
// the fleet then lacks the instances that COAB made.
func observeIn(v fleet.View, r record.Rollout, list lifecycle.List) *progress {
	addHealth(v, r, list.Instances)
	p := observe(r, list.Instances, v.Now, list.UnreadableOf(r.Service)...)
	if p.State == record.RolloutFinished && v.ServiceNamed(r.Service) == nil {
		p.State, p.Ended, p.Skipped = r.State, r.Ended, r.Skipped
	}
	if p.State == record.RolloutRunning {
		p.Elsewhere = placesElsewhere(v, r, list)
	}
	return p
}

// placesElsewhere counts, by director, the steps that may be running for the rollouts started with r.
// One whose record cannot be read may have every place.
func placesElsewhere(v fleet.View, r record.Rollout, list lifecycle.List) map[string]int {
	others, err := v.Reader.StartedWith(v.Templates, r)
	if err != nil {
		return map[string]int{anyDirector: r.Policy.MaxInFlight}
	}
	taken := map[string]int{}
	for _, other := range others {
		p := &progress{Rollout: *other}
		for _, step := range p.InFlight {
			director := anyDirector
			if rec, err := v.Reader.Record(v.Templates, step.InstanceID); err == nil {
				director = rec.DirectorName()
			}
			taken[director]++
		}
		for n := range list.Instances {
			if p.mayStillRun(&list.Instances[n], v.Now) {
				taken[list.Instances[n].Record.DirectorName()]++
			}
		}
	}
	return taken
}

// stepOf decides a rollout's step. It returns the service as it is now, under
// which a model that was not frozen for the rollout cannot pass for its version.
func (c Controller) stepOf(r record.Rollout, svc *service.Service) instances.Decider {
	return func(v fleet.View, i lifecycle.Instance, sealer *secret.Sealer) (lifecycle.Decision, *service.Service, error) {
		step, err := c.tryStep(v, r, sealer.Instance(i, svc), svc)
		return step.Decision, svc, err
	}
}

// addRollout adds a rollout's record and edits to a change, unless the record is
// as before, which may be nil. A change that has no message yet gets one.
func addRollout(change *gitstore.Change, edits templates.Edits, before *record.Rollout, r record.Rollout, verb string) error {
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
	repos.AddEdits(change, edits)
	if change.Message == "" {
		change.Message = fmt.Sprintf("%s broker: %s rollout\n\nRollout: %s\n", r.Service, verb, r.ID)
	}
	return nil
}

func (c Controller) logProgress(before *record.Rollout, p *progress) {
	log := c.Fleet.Log.With("service", p.Service, "rollout", p.ID.String())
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
	case record.RolloutStopped:
		log.Error("a rollout has stopped", "reason", p.Reason)
	default:
		log.Info("a rollout has finished", "failed", len(p.Failed))
	}
}
