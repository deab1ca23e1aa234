package runs

import (
	"context"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/extension"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// Cancel cancels a run that no pipeline has claimed. It may be repeated.
func (r Runner) Cancel(ctx context.Context, t extension.Target, id string) (Run, error) {
	if err := r.Fleet.Writable(); err != nil {
		return Run{}, err
	}
	runs, request, err := findRun(t, id)
	if err != nil {
		return Run{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.WriteTimeout)
	defer cancel()
	switch run, err := r.withdrawRun(ctx, runs, request); {
	case err != nil, run.State == completion.Cancelled:
		return run, err
	case run.Ended():
		return run, lifecycle.Refuse(lifecycle.Conflict, "The run has already %s.", run.State)
	default:
		return run, lifecycle.Refuse(lifecycle.OperationRunning, "A pipeline has started the run, so it cannot be cancelled any more.")
	}
}

// withdrawRun commits the cancellation of a run if that is still pending, and returns the run as it then is.
func (r Runner) withdrawRun(ctx context.Context, runs *record.Runs, request record.RunRequest) (Run, error) {
	now := r.Fleet.Now()
	secrets, err := r.Fleet.Stores.Secrets.Update(ctx, func(secrets *gitstore.Snapshot) (gitstore.Change, error) {
		v := secretsView(secrets, now)
		if run, _ := judgeRun(v, runs, request); run.State != completion.Pending {
			return gitstore.Change{}, nil
		}
		var edits templates.Edits
		err := edits.PutRunReport(secrets, runs, cancellation(request, now))
		return fleet.CallerOf(ctx).Signed(runChange(edits, runs, request, "cancel")), err
	})
	if err != nil {
		return Run{}, err
	}
	return judgeRun(secretsView(secrets, now), runs, request)
}

// secretsView is all that judgeRun needs of a view.
func secretsView(secrets *gitstore.Snapshot, now time.Time) fleet.View {
	return fleet.View{View: repos.View{Secrets: secrets}, Now: now}
}

func cancellation(request record.RunRequest, now time.Time) completion.RunReport {
	return completion.RunReport{Report: completion.Report{
		Epoq: request.ID, Action: completion.Run, State: completion.Cancelled, At: now.UTC().Truncate(time.Millisecond),
	}}
}

// Exclude keeps an operation that is about to begin on i apart from its runs. next is the
// record with that operation. An update is refused while a run is active, and a delete waits
// for it. A create starts the history anew, since the id may now be another tenant's.
func Exclude(v fleet.View, i lifecycle.Instance, next *record.Record, edits *templates.Edits) error {
	if i.Record == nil {
		return nil
	}
	runs, err := v.Reader.Runs(v.Templates, next.InstanceID)
	if err == nil && next.Last().Kind == record.Update {
		err = refuseChildsRun(v, next)
	}
	if err != nil || len(runs.Requests) == 0 {
		return err
	}
	if next.Last().Kind == record.Create {
		runs.Requests = []record.RunRequest{}
		return edits.PutRuns(runs)
	}
	active, err := v.ActiveRun(next.InstanceID)
	if err != nil || active == nil {
		return err
	}
	if next.Last().Kind != record.Delete {
		return active.Busy(next.InstanceID)
	}
	runs.Epoq = next.Last().Epoq                   // or pipelines would take the run for overtaken
	if active.ID == i.Record.Last().Transfer.Run { // its operation has been given up
		runs.Request(active.ID).Withdrawn = v.Now.UTC()
	}
	return edits.PutRuns(runs)
}

// refuseChildsRun refuses to deploy a parent while a child that lives on it is backed up or restored.
func refuseChildsRun(v fleet.View, parent *record.Record) error {
	family, err := v.Family(parent)
	for _, member := range family {
		if member.Parent.InstanceID != parent.InstanceID || !member.Hosted() {
			continue
		}
		active, err := v.ActiveRun(member.InstanceID)
		if err != nil {
			return err
		}
		if active != nil {
			return active.Busy(parent.InstanceID)
		}
	}
	return err
}
