package fleet

import (
	"context"

	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// MarkedLoss returns the note for a restore that only an instance's marker shows, or nil. It is needed only
// with a deployer that does not read records: that deploys the restored files, and the marker goes back too.
func (v View) MarkedLoss(id string) (*record.Loss, error) {
	if v.Deployer().ReadsRecords() {
		return nil, nil
	}
	i, err := v.InstanceWithValues(id)
	if err != nil || !i.Superseded() {
		return nil, err
	}
	marked, left := i.Actual.OnDirector(), i.Record.Last().Epoq
	if !marked.Supersedes(left) {
		return nil, nil
	}
	if known, err := v.lossBehind(i.Record); err != nil || known != nil {
		return nil, err
	}
	loss := record.LossOf(i.Record, v.Now)
	loss.Kind, loss.Epoq, loss.Left, loss.PlanIDs = record.Update, marked, left, []string{i.Marked.PlanID}
	return loss, nil
}

// NoteLosses commits the notes of those losses that still stand, and have none.
func (f *Fleet) NoteLosses(ctx context.Context, losses []*record.Loss) error {
	if f.ReadOnly || len(losses) == 0 {
		return nil
	}
	return f.CommitOnCachedSecrets(ctx, func(v View) (change gitstore.Change, _ error) {
		var edits templates.Edits
		for _, loss := range losses {
			if !v.lacksNoteOf(loss) {
				continue
			}
			if err := edits.PutLoss(loss); err != nil {
				return change, err
			}
		}
		if len(edits.Write) > 0 {
			change.Message = "Note which records have gone back behind their markers\n"
			repos.AddEdits(&change, edits)
		}
		return change, nil
	})
}

// lacksNoteOf is false if the record or its note cannot be read. Doctor names those.
func (v View) lacksNoteOf(loss *record.Loss) bool {
	i, err := v.Instance(loss.InstanceID)
	if err != nil || !loss.Stands(i.Record) {
		return false
	}
	noted, err := v.Reader.StandingLoss(v.Templates, loss.InstanceID, i.Record)
	return err == nil && noted == nil
}
