package checks

import (
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

// mayHaveMachines reports whether a create that has not succeeded may have made any.
func mayHaveMachines(i work.Instance) bool {
	report := i.Actual.Report
	if report.State == completion.InProgress {
		return true
	}
	if deployFailed(report) && report.Extent != completion.Unchanged {
		return true
	}
	for _, op := range slices.Backward(i.Record.Operations) {
		if op.Kind == record.Delete {
			if op.Outcome == completion.Succeeded && op.Epoq != i.Record.Last().Epoq {
				return false
			}
			continue
		}
		if op.Outcome == completion.Failed && op.Extent != completion.Unchanged {
			return true
		}
	}
	return report.State == completion.Failed && report.Action == completion.Delete
}

func deployFailed(report completion.Report) bool {
	return report.State == completion.Failed && report.Action == completion.Deploy
}

// otherDirector stops work on a director that is not the instance's.
func otherDirector(i work.Instance, uuid string) Failure {
	report := i.Actual.Report
	if report.Director == "" || report.Director == uuid {
		return Failure{}
	}
	if !i.EverDeployed() && !mayHaveMachines(i) {
		return Failure{}
	}
	return Failure{
		Obstacle: completion.OtherDirector,
		Reason:   "the service is not connected to the director that has the instance." + AskOperator,
		Detail:   fmt.Sprintf("The director %s has it, and the configuration names the director %s. Correct %s.", report.Director, uuid, urlKey(i.Record)),
	}
}

// urlKey is where the configuration has the address of an instance's director.
func urlKey(rec *record.Record) string {
	if rec.DirectorName() == record.DefaultDirector {
		return "director.url"
	}
	return "directors." + rec.DirectorName() + ".url"
}

// Refuse stops work on an instance at an epoq if the director's manifest is another instance's, or a later one.
func Refuse(held []byte, rec *record.Record, epoq completion.Epoq) Failure {
	if len(held) == 0 {
		return Failure{}
	}
	m := work.MarkerOf(held)
	if f := foreign(m.Foreign(rec)); f.Fails() {
		return f
	}
	if !m.Epoq.Supersedes(epoq) {
		return Failure{}
	}
	return Failure{
		Reason:      fmt.Sprintf("epoq %s is deployed, which supersedes this request, and was left untouched.", m.Epoq),
		Detail:      "The director has a state that the templates repository does not know. That repository may have been rewound.",
		Superseding: string(held),
	}
}

// foreign stops work on a deployment that is not the instance's, unless why is empty.
func foreign(why string) Failure {
	if why == "" {
		return Failure{}
	}
	return Failure{
		Reason: "a deployment of the same name exists that is not this instance's, and was left untouched.",
		Detail: "The director has a deployment of this name, but " + why + ". Check that the configuration names the right repositories and director.",
	}
}

// missing stops work on an instance whose deployment the director lacks. A delete
// is done then, but only on a director that is known to be the instance's.
func missing(i work.Instance, action completion.Action) Failure {
	switch {
	case !i.EverDeployed(), action == completion.Delete && i.Actual.Report.Director != "":
		return Failure{}
	case action == completion.Delete:
		return Failure{
			Obstacle: completion.OtherDirector,
			Reason:   "the instance's deployment cannot be found, so it is not known to be gone." + AskOperator,
			Detail:   "The director has no such deployment, and has never been seen to have it. Check " + urlKey(i.Record) + ".",
		}
	}
	return Failure{
		Obstacle: completion.MissingDeployment,
		Reason:   "the instance's deployment cannot be found, and no empty one was built in its place." + AskOperator,
		Detail:   "Git says that it is deployed, but the director has no such deployment. Check that this is the right director.",
	}
}

// Unreachable returns a failure for each kind of instance that a deploy would not change.
func Unreachable(deployment string, instances []director.Instance) (failures []Failure) {
	var ignored, stopped []string
	for _, instance := range instances {
		if instance.Ignored {
			ignored = append(ignored, instance.Group+"/"+instance.ID)
		}
		if instance.Stopped {
			stopped = append(stopped, instance.Group+"/"+instance.ID)
		}
	}
	if len(ignored) > 0 {
		failures = append(failures, Ignored(fmt.Sprintf("The director ignores %s. Run `bosh -d %s unignore %s`.", listed(ignored), deployment, ignored[0])))
	}
	if len(stopped) > 0 {
		failures = append(failures, Stopped(fmt.Sprintf("An operator has stopped %s. Run `bosh -d %s start`.", listed(stopped), deployment)))
	}
	return failures
}
