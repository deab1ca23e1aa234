package assess

import (
	"cmp"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// nestedPatience is how long a nested broker may take to start, or to work, unremarked.
const nestedPatience = 2 * time.Minute

var tasks = map[lifecycle.Step]string{
	lifecycle.StartChild:      "start the child, whose parent is ready",
	lifecycle.Enable:          "enable the deployment",
	lifecycle.CallNested:      "have the nested broker do its part",
	lifecycle.MakeDatabase:    "make the database on the parent's server",
	lifecycle.DropDatabase:    "drop the database from the parent's server",
	lifecycle.RetryNested:     "ask the nested broker again, after the timeout",
	lifecycle.SkipNested:      "give up on the nested broker",
	lifecycle.StartDelete:     "start the delete that has waited for the update",
	lifecycle.Dismantle:       "disable the deployment and remove its templates",
	lifecycle.RecordOutcome:   "record the outcome",
	lifecycle.EndRetention:    "end the retention of the deployment",
	lifecycle.MarkDeleted:     "record that the deployment is gone",
	lifecycle.RequestTransfer: "ask for the backup or restore that the operation waits for",
	lifecycle.PassTransfer:    "go on after the backup or restore",
	lifecycle.RemoveBackups:   "remove the backups of the deleted instance",
	lifecycle.Forget:          "remove the expired record, which stays while CredHub has its deployment's variables",
}

// Task words a step of an operation, as in "enable the deployment (create-1.1798190000)".
func Task(step lifecycle.Step, token lifecycle.Token) string {
	return fmt.Sprintf("%s (%s)", cmp.Or(tasks[step], string(step)), token)
}

// DueStep finds a step that no broker has taken. That is true of every operation for
// a moment, so it is not among the Conditions, and counts only if it lasts.
func (a Assessment) DueStep() (_ Condition, due bool) {
	step, from := a.seen.Next(a.now), a.last().Started
	if report := a.report(); report.Epoq == a.last().Epoq && report.At.After(from) {
		from = report.At
	}
	if step == lifecycle.None || step.CallsOut() && a.now.Sub(from) < nestedPatience {
		return Condition{}, false
	}
	return Condition{
		Unfinished, fmt.Sprintf("The broker has yet to %s.", Task(step, lifecycle.TokenOf(a.seen.Record))),
		advise("Check that `epoq serve` is running and read its log, or run `epoq doctor --repair`."),
	}, true
}
