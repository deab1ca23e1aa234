package pipeline

import (
	"context"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/completion"
)

// A nested broker is deprovisioned after the pre_delete errands, and before its deployment
// goes. The claim of the last step tells the broker that the errands have passed, and its
// task is held back until the record says that the broker has done its part or given up.

// awaitsDeprovision reports whether the task of a claim must wait for the broker.
func (i instance) awaitsDeprovision(claim completion.Report, now time.Time) bool {
	if claim.Action != completion.Delete || claim.Step != completion.DeleteStep {
		return false
	}
	return i.record.Last().Nested && i.asked(now) == goalOf(claim)
}

// awaitDeprovision waits for no longer than the timeout, since the delete of a retained deployment has no deadline.
func (j *job) awaitDeprovision(ctx context.Context, i instance, claim completion.Report) error {
	if j.p.now().Sub(claim.At) <= time.Duration(i.record.Terms.Timeout) {
		return j.watch()
	}
	return j.fail(ctx, i, claim, failure{
		reason: "the instance's own broker was never told to let it go." + askOperator,
		detail: "The pre_delete errands have passed, and no broker has deprovisioned the nested broker since. Check that `epoq serve` is running.",
	})
}

// skipAdvice returns a sentence to append to a failed report, if a pre_delete errand may be its cause.
func (i instance) skipAdvice(report completion.Report) string {
	if !report.MayBlameErrand() || len(i.errands(completion.Delete)) == 0 {
		return ""
	}
	return fmt.Sprintf(" If a pre_delete errand cannot pass, `epoq delete %s --skip-pre-delete` deletes the instance without it.", i.record.InstanceID)
}
