package assess

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/completion"
)

// failedEdit finds a linked instance on which an edit of its model has failed. No
// operation stands for that deploy, so its tenant has not been told, and it still counts as ready.
func (a Assessment) failedEdit() Condition {
	if !a.serves() || !a.seen.EditFailed() || a.obstructed() {
		return Condition{}
	}
	report := a.report()
	reason := strings.TrimSuffix(completion.OneLine(a.seen.Record.Redact(report.Reason)), ".")
	detail := fmt.Sprintf("An edit of its linked model %s failed to deploy: %s.", a.seen.Record.Desired.Linked, cmp.Or(reason, "no reason was given"))
	if report.Extent != completion.Unchanged {
		detail += " Some of its machines may be broken."
	}
	if report.Task != 0 {
		detail += fmt.Sprintf(" `bosh task %d` says more.", report.Task)
	}
	return Condition{FailedEdit, detail, advise("Fix or revert the edit, and the pipeline deploys that.", a.Offer(Redeploy, "If the cause was elsewhere, and is gone"))}
}
