package lifecycle

import (
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A platform knows only of the updates that it asked for. During any other it may delete the
// instance, and Cloud Foundry has by then removed the bindings. So that delete is accepted, and
// queued on the record beside the operations, where no pipeline looks. The update counts as in
// progress until one commit records its end and starts the delete, so nothing gets in between.

// DeleteIsQueued reports whether a delete waits for the latest operation to end.
func (i Instance) DeleteIsQueued() bool { return i.Record != nil && i.Record.QueuedDelete != nil }

// queueDelete decides a DELETE that comes during an update. The wait does not count towards its timeout.
func (i Instance) queueDelete(user string, now time.Time) (Decision, error) {
	if i.DeleteIsQueued() {
		return Decision{Record: i.Record, Async: true}, nil
	}
	if i.Record.Last().Origin == record.ByPlatform {
		return Decision{}, Busy(Updating)
	}
	begun, _ := i.edit()
	queued := i.begin(begun, record.Delete, user, now)
	queued.Deadline = deadlineAfterWait(begun, i.Deadline())
	rec, _ := i.edit()
	rec.QueuedDelete = queued
	return Decision{Record: rec, Write: RecordOnly, Async: true, Verb: "queue delete of"}, nil
}

// withoutQueue returns the instance as it would be if no delete waited.
func (i Instance) withoutQueue() Instance {
	i.Record, _ = i.edit()
	i.Record.QueuedDelete = nil
	return i
}

// statusWithQueue judges an update that a delete waits for.
func (i Instance) statusWithQueue(now time.Time) completion.Status {
	const then = "The instance will be deleted when the update that is under way has ended."
	update := i.withoutQueue().Status(now)
	if update.State != completion.InProgress {
		return completion.Status{State: completion.InProgress, Description: "The update has ended, and the instance is about to be deleted."}
	}
	return completion.Status{State: completion.InProgress, Description: strings.TrimSpace(then + " " + update.Description)}
}

// nextWithQueue returns the update's next step, or StartDelete once that has ended, however it did.
func (i Instance) nextWithQueue(now time.Time) Step {
	update := i.withoutQueue()
	if update.Status(now).State == completion.InProgress {
		return update.Next(now)
	}
	return StartDelete
}

// StartQueuedDelete decides the step StartDelete. svc and approval are as for Deprovision.
func StartQueuedDelete(i Instance, svc *service.Service, approval bool, now time.Time) Decision {
	queued, update := *i.Record.QueuedDelete, i.withoutQueue()
	// A restore has brought the request back, and its tenant may have gone on using the instance since.
	if i.Loss != nil || i.Superseded() {
		return Decision{Record: update.Record, Write: RecordOnly, Verb: "drop the queued delete of"}
	}
	if now.After(queued.Deadline) {
		return FailQueuedDelete(i, "Timed out while waiting for an update to end. Nothing was deleted.", now)
	}
	decision := update.beginDelete(svc, queued.User, approval, now)
	op := lastOf(decision.Record)
	op.Epoq, op.Started, op.Login, op.Operator = queued.Epoq, queued.Started, queued.Login, queued.Operator
	op.Deadline = deadlineAfterWait(decision.Record, now)
	return decision
}

// FailQueuedDelete ends a queued delete that cannot start, for a reason that the tenant may see.
func FailQueuedDelete(i Instance, reason string, now time.Time) Decision {
	update := i.withoutQueue()
	rec := update.withOutcome(now)
	op := update.begin(rec, record.Delete, "", now)
	*op = *i.Record.QueuedDelete
	op.Outcome, op.Description, op.Finished = completion.Failed, reason, stamp(now)
	return Decision{Record: rec, Write: RecordOnly, Verb: "record outcome of"}
}
