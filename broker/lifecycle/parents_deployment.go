package lifecycle

import (
	"cmp"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A parentsDeployment carries a child with no model. All that its operations wait for is the parent's broker.
type parentsDeployment struct{ Instance }

func (i parentsDeployment) status(now time.Time) completion.Status {
	switch last := i.Record.Last(); {
	case last.Outcome != "":
		return completion.Status{State: last.Outcome, Description: last.Description}
	case !last.Nested && last.Kind == record.Delete:
		return completion.Status{State: completion.Succeeded, Description: "The instance is deleted."}
	case !last.Nested:
		return completion.Status{State: completion.Succeeded, Description: "The instance is ready."}
	case now.After(last.Deadline):
		return completion.Status{State: completion.Failed, Cause: completion.TimedOut, Description: "Timed out: the parent's broker never finished the request."}
	}
	return completion.Status{State: completion.InProgress, Description: "Waiting for the parent's broker."}
}

// next never skips the parent's broker: there is no deployment whose
// deletion would take the data with it.
func (i parentsDeployment) next(status completion.Status, now time.Time) Step {
	switch last := i.Record.Last(); {
	case status.State == completion.InProgress:
		return CallNested
	case status.Cause == completion.TimedOut:
		return cmp.Or(i.nextOfSecondChance(now), RecordOutcome)
	case last.Outcome == "":
		return RecordOutcome
	case last.Kind != record.Delete, last.Outcome == completion.Failed:
		return None
	case i.Record.Deletion.Gone.IsZero():
		return MarkDeleted
	}
	return Forget
}

func (i parentsDeployment) planDelete(rec *record.Record, now time.Time) {
	// A parent with no record is one whose record has expired: the delete is refused if it is lost.
	parentIsGone := i.Parent != nil && (i.Parent.Record == nil || i.Parent.State(now) == Deleted)
	lastOf(rec).Nested = rec.AtNestedBroker() && !parentIsGone
}

func (i parentsDeployment) awaitsNested() bool        { return i.Record.Last().Nested }
func (i parentsDeployment) nestedDeadline() time.Time { return i.Deadline() }
