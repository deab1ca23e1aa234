package lifecycle

import (
	"cmp"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A parentsServer carries a child that is a database. A create makes that, a delete
// drops it once its retention is over, and an update changes only the record.
type parentsServer struct{ Instance }

// AsDatabase makes the child that a record is about to create a database on its parent. It gets
// name, unless an earlier try may have left one. Nothing reads its parameters but its service file.
func AsDatabase(child *record.Record, svc *service.Service, name string) error {
	child.Parent.Database = cmp.Or(child.Parent.Database, name)
	child.Nested, lastOf(child).Nested = record.Requested, true
	if err := svc.IntakeWithoutBroker(child.Desired, nil).Check(WithoutWindow(given(child.Desired))); err != nil {
		return Invalid(err)
	}
	return nil
}

func (i parentsServer) status(now time.Time) completion.Status {
	status := parentsDeployment(i).status(now)
	switch {
	case status.Cause == completion.TimedOut:
		status.Description = "Timed out: the parent's database server could not be reached, or refused the change."
	case status.State == completion.InProgress:
		status.Description = "Waiting for the parent's database server."
	}
	return status
}

func (i parentsServer) next(status completion.Status, now time.Time) Step {
	last, deletion := i.Record.Last(), i.Record.Deletion
	switch {
	case status.State == completion.InProgress && last.Kind == record.Delete:
		return DropDatabase
	case status.State == completion.InProgress:
		return MakeDatabase
	case last.Outcome != completion.Succeeded || deletion.RetainUntil.IsZero() || !deletion.Gone.IsZero():
		if step := parentsDeployment(i).next(status, now); step != CallNested {
			return step
		}
		return MakeDatabase // the second chance of a create
	case now.Before(deletion.RetainUntil):
		return None
	case !deletion.Cleared:
		return EndRetention
	case i.Record.AtNestedBroker() && !i.serverIsGone():
		return DropDatabase
	}
	return MarkDeleted
}

// serverIsGone reports whether the parent's deployment is gone, and the database with it. The record of one that is long gone has expired.
func (i parentsServer) serverIsGone() bool {
	return i.Parent != nil && (i.Parent.Record == nil || i.Parent.DeploymentIsGone())
}

func (i parentsServer) planDelete(rec *record.Record, now time.Time) {
	retain := time.Duration(rec.Settings.RetainDeleted)
	switch {
	case !rec.AtNestedBroker(), i.serverIsGone():
		// There is nothing to drop.
	case i.Parent != nil && i.Parent.State(now) == Deleted:
		// The server may be dead, so the tenant does not wait. It may also be brought back, so the drop stays due.
		rec.Deletion.RetainUntil = stamp(now)
	case retain > 0 && len(rec.History) > 0: // one that was never ready holds nothing of the tenant's
		rec.Deletion.RetainUntil = stamp(now.Add(retain))
	default:
		lastOf(rec).Nested = true
	}
}

func (i parentsServer) awaitsNested() bool {
	if i.Record.Last().Kind == record.Delete {
		return i.Record.AtNestedBroker()
	}
	return i.Record.Last().Nested
}

func (i parentsServer) nestedDeadline() time.Time { return i.Deadline() }
