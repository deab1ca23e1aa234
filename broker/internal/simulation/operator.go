package simulation

import (
	"errors"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
)

const maxFailures = 2

// An operator has the epoq command, and a clone of the templates.
type operator struct {
	*process
	w       *world
	release int
	edition int               // of a linked model
	files   map[string]string // all that they have committed
	fix     func()            // takes an edit of a record back

	rollouts        []rolloutOrder
	rolloutRestored bool
}

// A rolloutOrder is a rollout that has been asked for, and may have started.
type rolloutOrder struct {
	recreate bool
	release  int
}

func (o *operator) install(w *world) {
	o.w, o.process, o.files = w, w.newProcess("operator", &clock{}, true), map[string]string{}
	must(o.run(func() error {
		_, err := o.secrets.Update(o.alive, func(*gitstore.Snapshot) (gitstore.Change, error) {
			return gitstore.Change{Message: "Start the repository", Always: true}, nil
		})
		return err
	}))
	o.chooseErrands()
	o.commitRelease()
}

// run runs a command. Like a new process, it first reads both repositories.
func (o *operator) run(command func() error) (err error) {
	o.w.outside(func() {
		if _, err = o.secrets.Refresh(o.alive); err == nil {
			_, err = o.templates.Refresh(o.alive)
		}
		if err == nil {
			err = command()
		}
	})
	return err
}

func (o *operator) work() {
	w, d := o.w, o.w.dice("operator", 0)
	for w.sleep(d.between(5*time.Second, 35*time.Second)) && w.inTurmoil() {
		in := oneOf(d, w.instancesWhere(func(in *instance) bool { return in.belief == created })...)
		deleted := oneOf(d, w.instancesWhere((*instance).mayBeRetained)...)
		switch roll := d.IntN(16); {
		case deleted != nil && d.chance(0.3):
			o.undelete(deleted)
		case in == nil:
		case w.has(linkedModels) && d.chance(0.35):
			o.editModel()
		case roll < 3 && o.release < lastRelease:
			o.commitRelease()
			w.spawn(&w.actors, func() {
				w.sleep(w.gitPoll)
				w.platform.readCatalog()
			})
			if !w.autoUpgrade {
				o.startRollout(false)
			}
		case roll < 4:
			o.startRollout(d.chance(0.7))
		case roll < 6:
			o.steerRollout(oneOf(d, "resume", "resume", "resume --skip-failed", "pause", "abort"))
		case roll < 9:
			o.repair(in, rollback, broker.RepairOptions{Force: d.chance(0.3), VersionOnly: d.chance(0.2)})
		case roll < 11:
			o.repair(in, redeploy, broker.RepairOptions{})
		case roll < 12:
			o.repair(in, upgrade, broker.RepairOptions{})
		case roll < 14:
			o.setHold(in, !in.mayBeHeld())
		case roll < 15 && !in.hosted():
			o.override(in)
		default:
			o.followAdvice(d)
		}
	}
}

// command runs one that concerns an instance, and notes what it says.
func (o *operator) command(in *instance, r *request, command func() error) outcome {
	o.w.begin(in, r)
	err := o.run(command)
	r.answered = o.w.now()
	said := "done"
	if err == nil {
		r.outcome = accepted
		o.w.counts["operator: "+string(r.verb)]++
	} else if said = lifecycle.Explain(err).Error(); !errors.Is(err, gitstore.ErrUnavailable) {
		r.outcome, r.description = refused, said
	}
	o.w.tell(in, "epoq %s (force %t, rebuild %t%s), run at %s: %s", r.verb, r.force, r.rebuild, onlyIf(r.skipBackup, ", no backup"), r.sent.Round(100*time.Millisecond), said)
	return r.outcome
}

func (o *operator) repair(in *instance, v verb, options broker.RepairOptions) outcome {
	repair := o.broker.Instances.Redeploy
	switch v {
	case rollback:
		repair = o.broker.Instances.Rollback
	case upgrade:
		repair = o.broker.Instances.Upgrade
	}
	var made broker.Repair
	r := &request{verb: v, force: options.Force, rebuild: options.Allow.Missing, skipBackup: options.SkipBackup}
	o.command(in, r, func() (err error) {
		made, err = repair(o.alive, in.id, options)
		return err
	})
	if r.outcome == accepted {
		r.operation = "update-" + made.Epoq.String()
	}
	return r.outcome
}

func (o *operator) undelete(in *instance) outcome {
	r := &request{verb: undelete}
	o.command(in, r, func() error {
		_, err := o.broker.Instances.Undelete(o.alive, in.id, broker.RepairOptions{})
		return err
	})
	in.undeleted = r.outcome != refused
	return r.outcome
}

func (in *instance) mayBeRetained() bool {
	isDeleted := in.belief == forgotten && !in.undeleted
	return isDeleted && in.present && in.wasReady()
}

func (in *instance) mayBeHeld() bool {
	last := in.lastAsked(func(r *request) bool { return r.verb == hold || r.verb == unhold && r.outcome == accepted })
	return last != nil && last.verb == hold
}

func (o *operator) setHold(in *instance, held bool) {
	r := &request{verb: unhold}
	if held {
		r.verb = hold
	}
	o.command(in, r, func() (err error) {
		if held {
			_, err = o.broker.Instances.Hold(o.alive, in.id, "it must wait", time.Time{})
		} else {
			_, err = o.broker.Instances.Unhold(o.alive, in.id)
		}
		return err
	})
}

func (o *operator) startRollout(recreate bool) {
	w := o.w
	order := broker.RolloutRequest{Service: serviceName, Recreate: recreate, Policy: record.RolloutPolicy{Canaries: 1, MaxInFlight: w.maxInFlight, MaxFailures: maxFailures}}
	if w.window != always {
		order.Policy.Window = record.Window{Cron: string(w.window), Length: record.Duration(time.Minute)}
	}
	o.rollouts = append(o.rollouts, rolloutOrder{recreate, o.release})
	err := o.run(func() error {
		_, err := o.broker.Rollouts.Start(o.alive, order)
		return err
	})
	if err != nil && !errors.Is(err, gitstore.ErrUnavailable) {
		o.rollouts = o.rollouts[:len(o.rollouts)-1]
	}
	w.tell(nil, "epoq rollout start (recreate %t): %s", recreate, said(err))
}

func (o *operator) steerRollout(how string) {
	err := o.run(func() (err error) {
		switch how {
		case "pause":
			_, err = o.broker.Rollouts.Pause(o.alive, serviceName)
		case "abort":
			_, err = o.broker.Rollouts.Abort(o.alive, serviceName)
		default:
			_, err = o.broker.Rollouts.Resume(o.alive, serviceName, broker.RolloutResumption{SkipFailed: how != "resume"})
		}
		return err
	})
	o.w.tell(nil, "epoq rollout %s: %s", how, said(err))
}

func said(err error) string {
	if err != nil {
		return fmt.Sprint(err)
	}
	return "done"
}

// doctor returns what `epoq doctor` finds in git and on the director.
func (o *operator) doctor() (findings []broker.Finding, err error) {
	err = o.run(func() (err error) {
		findings, err = o.broker.Doctor.Examine(o.alive, 0)
		differences, compareErr := o.compareDirectors(o.alive)
		for _, d := range differences {
			findings = append(findings, broker.Finding{Finding: d})
		}
		return errors.Join(err, compareErr)
	})
	return findings, err
}
