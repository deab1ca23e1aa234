package broker

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// take takes one step. Each looks again, on the commit that it builds on,
// whether it is still due, and does nothing if not.
func (b *Broker) take(ctx context.Context, d due, p *progress) error {
	switch d.step {
	case lifecycle.Enable:
		return b.enable(ctx, d)
	case lifecycle.Dismantle:
		return b.dismantle(ctx, d, p)
	case lifecycle.TellNested:
		if told, err := b.tellNested(ctx, d, p); !told {
			return err
		}
	}
	return b.commitFresh(ctx, func(v view) (gitstore.Change, error) { return b.recordStep(v, d) })
}

// stillDue returns the instance if a step is due in a view, and else an absent one.
func (b *Broker) stillDue(v view, d due) (lifecycle.Instance, error) {
	i, err := b.instance(v, d.id)
	if err != nil || i.Record == nil || dueStep(i, i.Next(v.now)) != d {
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
func (b *Broker) commitSecrets(ctx context.Context, d due, decide func(view, *templates.Record) (gitstore.Change, error)) (wasDue bool, err error) {
	_, err = b.options.Secrets.Update(ctx, func(secrets *gitstore.Snapshot) (_ gitstore.Change, err error) {
		v := view{secrets: secrets, templates: secrets, now: b.now()}
		if b.options.Templates != b.options.Secrets {
			if v.templates, err = b.options.Templates.AsOf(ctx, secrets.Fetched()); err != nil {
				return gitstore.Change{}, err
			}
		}
		i, err := b.stillDue(v, d)
		if wasDue = i.Record != nil; !wasDue {
			return gitstore.Change{}, err
		}
		return decide(v, i.Record)
	})
	return wasDue && err == nil, err
}

func (b *Broker) enable(ctx context.Context, d due) error {
	_, err := b.commitSecrets(ctx, d, func(v view, record *templates.Record) (gitstore.Change, error) {
		paths := b.reader.Paths(record.Deployment)
		if _, err := fs.Stat(v.templates, paths.Vars); err != nil {
			return gitstore.Change{}, fmt.Errorf("not enabling a deployment whose templates are missing: %w", err)
		}
		change := changeOf(templates.Edits{}, record, string(record.Last().Kind))
		change.Write(paths.Enable, []byte("---\n"), 0o644)
		return change, nil
	})
	return err
}

func (b *Broker) dismantle(ctx context.Context, d due, p *progress) error {
	if !p.disabled {
		var err error
		p.disabled, err = b.commitSecrets(ctx, d, func(_ view, record *templates.Record) (gitstore.Change, error) {
			change := changeOf(templates.Edits{}, record, string(templates.Delete))
			change.Remove(b.reader.Paths(record.Deployment).Enable)
			change.Always = true
			return change, nil
		})
		if !p.disabled {
			return err
		}
	}
	return b.commitFresh(ctx, func(v view) (gitstore.Change, error) {
		i, err := b.stillDue(v, d)
		if i.Record == nil {
			return gitstore.Change{}, err
		}
		if i.Actual.Enabled {
			p.disabled = false
			return gitstore.Change{}, fmt.Errorf("%s was enabled again by somebody else", i.Record.Deployment)
		}
		edits, err := b.reader.Dismantle(v.templates, i.After(d.step, v.now))
		if i.Record.Desired.Linked != "" { // as COAB has it
			return changeOf(edits, i.Record, string(templates.Delete)), err
		}
		return changeOf(edits, i.Record, string(d.step)), err
	})
}

// recordStep returns the commit of a step that changes only the record.
func (b *Broker) recordStep(v view, d due) (gitstore.Change, error) {
	i, err := b.stillDue(v, d)
	if d.step == lifecycle.TellNested {
		// The nested broker has acted, which is worth recording even if time has run out since.
		if i, err = b.instance(v, d.id); err == nil && !i.AwaitsNested(d.token) {
			i.Record = nil
		}
	}
	if err != nil || i.Record == nil {
		return gitstore.Change{}, err
	}
	if d.step != lifecycle.Forget {
		return recordChange(i.After(d.step, v.now), string(d.step))
	}
	var edits templates.Edits
	edits.Forget(d.id)
	b.reported.Delete(d.id)
	return changeOf(edits, i.Record, string(d.step)), nil
}
