package fleet

import (
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// ActiveRun returns an instance's run that is under way or may still start, or nil.
func (v View) ActiveRun(id string) (*lifecycle.Run, error) {
	runs, err := v.Reader.Runs(v.Templates, id)
	if err != nil {
		return nil, err
	}
	request := runs.Request(runs.Last)
	if request == nil {
		return nil, nil
	}
	state := v.statusOf(runs, *request).State
	run := &lifecycle.Run{InstanceID: id, ID: request.ID, Extension: request.Extension, Transfer: request.Transfer.Kind, State: state, Deadline: request.Deadline}
	if state == completion.InProgress {
		return run, nil
	}
	if state != completion.Pending || !request.Withdrawn.IsZero() {
		return nil, nil
	}
	// No pipeline starts a run after a later operation. A restore may have taken its report.
	rec, err := v.Reader.Record(v.Templates, id)
	if err != nil || rec != nil && rec.Last().Epoq.Supersedes(runs.Epoq) {
		return nil, err
	}
	return run, nil
}

// RunsBeforeDelete returns the active runs that a delete of an instance would spoil: its
// own and its parent's. Its children have none, since they are deleted first.
func (v View) RunsBeforeDelete(rec *record.Record) (active []lifecycle.Run, _ error) {
	ids := []string{rec.InstanceID}
	if rec.Parent.InstanceID != "" {
		ids = append(ids, rec.Parent.InstanceID)
	}
	for _, id := range ids {
		run, err := v.ActiveRun(id)
		if err != nil {
			return nil, err
		}
		if run != nil {
			active = append(active, *run)
		}
	}
	return active, nil
}

// awaitedRuns returns the runs that a record's delete waits for. A later run of its parent's
// does not count, or a busy parent would keep it waiting for ever.
func (v View) awaitedRuns(rec *record.Record) (awaited []lifecycle.Run, _ error) {
	if last := rec.Last(); last.Kind != record.Delete || last.Outcome != "" || rec.Deletion.Dismantled {
		return nil, nil
	}
	active, err := v.RunsBeforeDelete(rec)
	for _, run := range active {
		isOwn := run.InstanceID == rec.InstanceID
		if isOwn && run.ID == rec.Last().Transfer.Run { // the delete's own backup
			continue
		}
		if isOwn || run.ID == rec.Deletion.ParentRun {
			awaited = append(awaited, run)
		}
	}
	return awaited, err
}
