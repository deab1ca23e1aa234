package reconcile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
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
	case lifecycle.Dismantle:
		return l.dismantle(ctx, job, p)
	case lifecycle.EndRetention:
		if err := l.checkRetention(ctx, job); err != nil {
			return err
		}
	case lifecycle.CallNested:
		if told, err := l.callNested(ctx, job, p); !told {
			return err
		}
	case lifecycle.Forget:
		if err := l.purge(ctx, job); err != nil {
			return fmt.Errorf("%w: %w", errRecordKept, err)
		}
	}
	return l.fleet.Commit(ctx, func(v fleet.View) (gitstore.Change, error) { return l.recordStep(v, job) })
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
	return l.vault.Purge(ctx, l.fleet, rec)
}

// stillDue returns the instance if a step is due in a view, and else an absent one.
func stillDue(v fleet.View, job Job) (lifecycle.Instance, error) {
	i, err := v.Instance(job.InstanceID)
	if err != nil || i.Record == nil || jobOf(i, i.Next(v.Now)) != job {
		return lifecycle.Instance{}, err
	}
	return i, nil
}

// commitSecrets commits to the secrets repository for a step that is still due.
//
// The record is read after the secrets tip on which the commit is built. A delete
// records its intent and then always moves that tip. So a late enable either
// sees the intent or loses its compare-and-swap, and a deployment is never
// enabled without its templates.
func (l *Loop) commitSecrets(ctx context.Context, job Job, decide func(fleet.View, *record.Record) (gitstore.Change, error)) (wasDue bool, err error) {
	err = l.fleet.CommitSecrets(ctx, func(v fleet.View) (gitstore.Change, error) {
		i, err := stillDue(v, job)
		wasDue = i.Record != nil
		if !wasDue {
			return gitstore.Change{}, err
		}
		return decide(v, i.Record)
	})
	return wasDue && err == nil, err
}

func (l *Loop) enable(ctx context.Context, job Job) error {
	_, err := l.commitSecrets(ctx, job, func(v fleet.View, rec *record.Record) (gitstore.Change, error) {
		paths := l.fleet.Reader.Paths(rec.Deployment)
		if _, err := fs.Stat(v.Templates, paths.Vars); err != nil {
			return gitstore.Change{}, fmt.Errorf("not enabling a deployment whose templates are missing: %w", err)
		}
		change := fleet.Change(templates.Edits{}, rec, string(rec.Last().Kind))
		change.Write(paths.Enable, []byte("---\n"), 0o644)
		return change, nil
	})
	return err
}

func (l *Loop) dismantle(ctx context.Context, job Job, p *progress) error {
	if !p.disabled {
		var err error
		p.disabled, err = l.commitSecrets(ctx, job, func(_ fleet.View, rec *record.Record) (gitstore.Change, error) {
			change := fleet.Change(templates.Edits{}, rec, string(record.Delete))
			change.Remove(l.fleet.Reader.Paths(rec.Deployment).Enable)
			change.Always = true
			return change, nil
		})
		if !p.disabled {
			return err
		}
	}
	return l.fleet.Commit(ctx, func(v fleet.View) (gitstore.Change, error) {
		i, err := stillDue(v, job)
		if i.Record == nil {
			return gitstore.Change{}, err
		}
		if i.Actual.Enabled {
			p.disabled = false
			return gitstore.Change{}, fmt.Errorf("%s was enabled again by somebody else", i.Record.Deployment)
		}
		edits, err := v.Reader.Dismantle(v.Templates, i.After(job.Step, v.Now))
		if i.Record.Desired.Linked != "" { // as COAB has it
			return fleet.Change(edits, i.Record, string(record.Delete)), err
		}
		return fleet.Change(edits, i.Record, string(job.Step)), err
	})
}

// recordStep returns the commit of a step that changes only the record.
func (l *Loop) recordStep(v fleet.View, job Job) (gitstore.Change, error) {
	i, err := stillDue(v, job)
	if job.Step == lifecycle.CallNested {
		// The nested broker has acted, which is worth recording even if time has run out since.
		if i, err = v.Instance(job.InstanceID); err == nil && !i.AwaitsNested(job.Token) {
			i.Record = nil
		}
	}
	if err != nil || i.Record == nil {
		return gitstore.Change{}, err
	}
	if job.Step != lifecycle.Forget {
		return fleet.RecordChange(i.After(job.Step, v.Now), string(job.Step))
	}
	var edits templates.Edits
	edits.Forget(job.InstanceID)
	l.fleet.Forget(job.InstanceID)
	return fleet.Change(edits, i.Record, string(job.Step)), nil
}
