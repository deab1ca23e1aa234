package pipeline

import (
	"context"
	"errors"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
)

// patientRefusals is how often in a row a commit is declined before its content is blamed.
const patientRefusals = 3

func (j *job) keepsDeclining(err error) bool {
	return errors.Is(err, gitstore.ErrDeclined) && j.refusals >= patientRefusals
}

// concludeBare commits a result with no manifest and none of the director's text, for
// when a hook refuses those. Otherwise the claim would stay open, and block the instance.
func (j *job) concludeBare(ctx context.Context, i instance, result completion.Report, refusal error) error {
	if result.Action == completion.Deploy && result.State == completion.Succeeded {
		result.State, result.Extent, j.held = completion.Failed, completion.Applied, placeholder(i.record, result.Epoq)
		result.Reason = "the service's storage refused the record of the deploy." + askOperator
	}
	result.Detail = "The secrets repository refused the commit of this result, so the manifest and the director's text are left out. The pipeline's log has its answer."
	if i.run != nil {
		i.run.report.Output = ""
	}
	err := j.conclude(ctx, i, result, nil, "")
	if err == nil {
		j.log.Error("the secrets repository refused a result", "epoq", result.Epoq, "task", result.Task, "state", result.State, "error", i.record.Redact(refusal.Error()))
	}
	return err
}
