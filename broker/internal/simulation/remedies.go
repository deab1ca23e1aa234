package simulation

import (
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker"
	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// An advice is a finding, and the one of its remedies that the operator chooses.
type advice struct {
	in     *instance
	kind   assess.Kind
	remedy assess.Remedy // zero for an approval in COA
}

func (a advice) String() string {
	if a.kind == assess.Approval {
		return "approve the deletion in COA"
	}
	return a.remedy.CommandLine()
}

// diagnosis returns all that `epoq doctor` finds, also in CredHub.
func (o *operator) diagnosis() []broker.Finding {
	var diagnosis broker.Diagnosis
	_ = o.run(func() (err error) { // what it has found is good, whatever it could not look at
		diagnosis, err = o.broker.Doctor.Diagnose(o.alive, broker.Checkup{CompareDirector: o.compareDirectors})
		return err
	})
	return diagnosis.Findings
}

// advice returns what `epoq doctor` says to do, at most one thing for each instance.
func (o *operator) advice(d dice) (all []advice) {
	findings := o.diagnosis()
	// What stops the pipeline comes first, since it would stop any other remedy.
	stopsPipeline := ofKind("missing", "drift", "destructive")
	obstacles := slices.DeleteFunc(slices.Clone(findings), func(f broker.Finding) bool { return !stopsPipeline(f) })
	for _, f := range append(obstacles, findings...) {
		in := o.w.instanceWithID(f.InstanceID)
		if in == nil || in.mistaken || slices.ContainsFunc(all, func(a advice) bool { return a.in == in }) {
			continue
		}
		if f.Kind == assess.Approval && o.w.lacksTemplates(in) { // a restore has enabled it, which doctor says to undo by hand first
			continue
		}
		if remedies := slices.DeleteFunc(slices.Clone(f.Remedies), in.rulesOut); len(remedies) > 0 || f.Kind == assess.Approval {
			all = append(all, advice{in, f.Kind, oneOf(d, o.w.withoutDoomed(in, remedies)...)})
		}
	}
	return all
}

// rulesOut reports whether a remedy is for another case, as the operator can tell from the platform and the director.
func (in *instance) rulesOut(remedy assess.Remedy) bool {
	switch remedy.Command {
	case assess.Delete:
		return !in.mayBeDeleted()
	case assess.ReportDeleted:
		return in.present
	case assess.RunErrand, assess.TakeBackup: // these follow a fix of the cause, which is the world's to make
		return true
	}
	return in.belief != created || in.mayBeDeleted()
}

// follow runs a remedy as it is typed, and returns what came of the command.
func (o *operator) follow(a advice) outcome {
	in, remedy := a.in, a.remedy
	o.w.tell(in, "doctor finds %s, and says: %s", a.kind, a)
	o.w.counts["doctor: a remedy for "+string(a.kind)]++
	if a.kind == assess.Approval {
		o.w.worker.approve(in)
		return accepted
	}
	if remedy.Unhold {
		o.setHold(in, false)
	}
	switch remedy.Command {
	case assess.Undelete:
		return o.undelete(in)
	case assess.RestoreBackup:
		return o.restoreBackup(in, remedy.Backup, remedy.SkipBackup)
	case assess.Delete:
		return o.command(in, &request{verb: remove, byOperator: true, skipPreDelete: remedy.SkipPreDelete, skipBackup: remedy.SkipBackup}, func() error {
			plan, err := o.broker.Instances.PlanDelete(o.alive, in.id, lifecycle.Skips{PreDelete: remedy.SkipPreDelete, Backup: remedy.SkipBackup})
			if err == nil && !plan.Begun {
				_, err = o.broker.Instances.Delete(o.alive, plan)
			}
			return err
		})
	case assess.ReportDeleted:
		return o.command(in, &request{verb: confirmDelete}, func() error {
			return o.reportDeleted(in.id, remedy.Epoq)
		})
	}
	remedy.SkipBackup = remedy.SkipBackup || o.w.givesNoDump(in) && remedy.Allow.Destructive // as `epoq show` says once it has failed
	return o.repair(in, verb(remedy.Command), broker.RepairOptions{Force: remedy.Allow.Destructive || len(remedy.Objections) > 0, Allow: remedy.Allow, SkipBackup: remedy.SkipBackup})
}

// followAdvice is for the turmoil, in which a remedy may fail like anything else.
func (o *operator) followAdvice(d dice) {
	for _, a := range o.advice(d) {
		o.follow(a)
	}
}

// metRun reports whether the last command was told to wait for a run, as a scheduled one may begin at any moment.
func (in *instance) metRun() bool {
	return strings.Contains(in.requests[len(in.requests)-1].description, "Try again when it has ended")
}

// mostRemedies is how many one instance may need, since each may uncover the next obstacle.
const mostRemedies = 4

// followAllAdvice is for a world at rest and with no faults. Each remedy must be accepted, and must
// not be needed again. It returns the instances that have had one.
func (w *world) followAllAdvice() (treated []*instance) {
	o, followed := &w.operator, map[*instance][]string{}
	for round := range int64(mostRemedies + 1) {
		w.lastAdvice = w.now()
		all := o.advice(w.dice("remedies", round))
		for _, a := range all {
			said := string(a.kind) + ": " + a.String()
			if slices.Contains(followed[a.in], said) || round == mostRemedies {
				w.violate(a.in, remedyWorks, "after %q, doctor says %q", followed[a.in], said)
			} else if o.follow(a) != accepted {
				if a.in.metRun() {
					continue
				}
				w.violate(a.in, remedyWorks, "doctor says %q, which is refused", said)
			}
			followed[a.in] = append(followed[a.in], said)
		}
		if len(all) == 0 || !w.sleep(pollInterval) {
			break
		}
		w.comeToRest()
	}
	return w.instancesWhere(func(in *instance) bool { return followed[in] != nil })
}
