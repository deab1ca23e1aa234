package pipeline

import (
	"context"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/checks"
	"github.com/epoq-broker/epoq/operators/work"
)

// A nested broker is deprovisioned after the pre_delete errands, and before its deployment
// goes. The claim of the last step tells the broker that the errands have passed, and its
// task is held back until the record says that the broker has done its part or given up.

// awaitsDeprovision reports whether the task of a claim must wait for the broker.
func (j *job) awaitsDeprovision(s work.Subject, claim completion.Report) bool {
	i, isInstance := s.(work.Instance)
	if !isInstance || claim.Step != completion.DeleteStep {
		return false
	}
	return i.Record.Last().Nested && i.Asked(j.p.source.Now()) == work.GoalOf(claim)
}

// awaitDeprovision waits for no longer than the timeout, since the delete of a retained deployment has no deadline.
func (j *job) awaitDeprovision(ctx context.Context, i work.Instance, claim completion.Report) error {
	if j.p.source.Now().Sub(claim.At) <= time.Duration(i.Record.Settings.Timeout) {
		return j.watch()
	}
	return j.fail(ctx, i, claim, checks.Failure{
		Reason: "the instance's own broker was never told to let it go." + checks.AskOperator,
		Detail: "The pre_delete errands have passed, and no broker has deprovisioned the nested broker since. Check that `epoq serve` is running.",
	})
}
