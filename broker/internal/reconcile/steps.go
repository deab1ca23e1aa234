package reconcile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// take takes one step. Each looks again, on the commit that it builds on,
// whether it is still due, and does nothing if not.
func (l *Loop) take(ctx context.Context, job Job, p *progress) error {
	switch job.Step {
	case lifecycle.Enable:
		return l.enable(ctx, job)
	case lifecycle.StartDelete:
		return l.startDelete(ctx, job)
	case lifecycle.Dismantle:
		return l.dismantle(ctx, job, p)
	case lifecycle.EndRetention:
		if err := l.checkRetention(ctx, job); err != nil {
			return err
		}
	case lifecycle.CallNested:
		return l.callNested(ctx, job, p)
	case lifecycle.MakeDatabase, lifecycle.DropDatabase:
		if err := l.leaveTrace(ctx, job); err != nil {
			return err
		}
		return l.changeDatabase(ctx, job)
	case lifecycle.RequestTransfer:
		return l.fleet.Commit(ctx, ifDue(job, runs.RequestAwaited))
	case lifecycle.RemoveBackups:
		if err := l.removeBackups(ctx, job); err != nil {
			return fmt.Errorf("%w: %w", errRecordKept, err)
		}
	case lifecycle.Forget:
		if err := l.purge(ctx, job); err != nil {
			return fmt.Errorf("%w: %w", errRecordKept, err)
		}
		if err := l.removeTrace(ctx, job); err != nil {
			return err
		}
		return l.fleet.Commit(ctx, ifDue(job, l.forget))
	}
	return l.fleet.Commit(ctx, ifDue(job, func(v fleet.View, i lifecycle.Instance) (gitstore.Change, error) {
		return fleet.RecordChange(i.After(job.Step, v.Now), string(job.Step))
	}))
}

// errRecordKept says that an expired record stays, for a cause that seldom ends soon.
var errRecordKept = errors.New("the record is kept")

// purge makes sure that CredHub has nothing left of a deployment whose record is about to go.
func (l *Loop) purge(ctx context.Context, job Job) error {
	v, err := l.fleet.Cached()
	if err != nil {
		return err
	}
	rec, err := v.Reader.Record(v.Templates, job.InstanceID)
	if err != nil || rec == nil || lifecycle.TokenOf(rec) != job.Token {
		return err
	}
	return l.vaults.Purge(ctx, rec)
}

// stillDue returns the instance if a step is due in a view, and else an absent one.
func stillDue(v fleet.View, job Job) (lifecycle.Instance, error) {
	i, err := v.Instance(job.InstanceID)
	if err != nil || i.Record == nil || jobOf(i, i.Next(v.Now)) != job {
		return lifecycle.Instance{}, err
	}
	return i, nil
}

// ifDue returns a decision that commits nothing unless a step is still due.
func ifDue(job Job, decide func(fleet.View, lifecycle.Instance) (gitstore.Change, error)) func(fleet.View) (gitstore.Change, error) {
	return func(v fleet.View) (gitstore.Change, error) {
		i, err := stillDue(v, job)
		if i.Record == nil {
			return gitstore.Change{}, err
		}
		return decide(v, i)
	}
}

// enable reads the record after the secrets tip on which its commit is built. A delete
// records its intent and then always moves that tip. So a late enable either
// sees the intent or loses its compare-and-swap, and a deployment is never
// enabled without its templates.
func (l *Loop) enable(ctx context.Context, job Job) error {
	return l.fleet.CommitSecrets(ctx, ifDue(job, func(v fleet.View, i lifecycle.Instance) (gitstore.Change, error) {
		paths := v.Reader.Paths(i.Record.Deployment)
		if _, err := fs.Stat(v.Templates, paths.Vars); err != nil {
			return gitstore.Change{}, fmt.Errorf("not enabling a deployment whose templates are missing: %w", err)
		}
		undeleted := templates.Edits{Remove: []string{templates.TracePath(job.InstanceID)}}
		change := fleet.Change(undeleted, i.Record, string(i.Record.Last().Kind))
		change.Write(paths.Enable, []byte("---\n"), 0o644)
		return change, nil
	}))
}

// disable always makes a commit if the step is still due, and reports whether it has.
// It leaves a trace, or templates that are restored to before the delete would bring the instance back unnoticed.
func (l *Loop) disable(ctx context.Context, job Job) (disabled bool, _ error) {
	err := l.fleet.CommitSecrets(ctx, func(v fleet.View) (gitstore.Change, error) {
		i, err := stillDue(v, job)
		if disabled = i.Record != nil; !disabled {
			return gitstore.Change{}, err
		}
		var edits templates.Edits
		if err := edits.PutTrace(i.Record.Trace()); err != nil {
			return gitstore.Change{}, err
		}
		change := fleet.Change(edits, i.Record, string(record.Delete))
		change.Remove(v.Reader.Paths(i.Record.Deployment).Enable)
		change.Always = true
		return change, nil
	})
	return disabled && err == nil, err
}

func (l *Loop) dismantle(ctx context.Context, job Job, p *progress) (err error) {
	if !p.disabled {
		if p.disabled, err = l.disable(ctx, job); !p.disabled {
			return err
		}
	}
	return l.fleet.Commit(ctx, ifDue(job, func(v fleet.View, i lifecycle.Instance) (gitstore.Change, error) {
		if i.Actual.Enabled {
			p.disabled = false
			return gitstore.Change{}, fmt.Errorf("%s was enabled again by somebody else", i.Record.Deployment)
		}
		edits, err := v.Reader.Dismantle(v.Templates, i.After(job.Step, v.Now))
		if i.Record.Desired.Linked != "" { // as COAB has it
			return fleet.Change(edits, i.Record, string(record.Delete)), err
		}
		return fleet.Change(edits, i.Record, string(job.Step)), err
	}))
}

func (l *Loop) forget(_ fleet.View, i lifecycle.Instance) (gitstore.Change, error) {
	var edits templates.Edits
	edits.Forget(i.Record.InstanceID)
	l.fleet.Forget(i.Record.InstanceID)
	return fleet.Change(edits, i.Record, string(lifecycle.Forget)), nil
}
