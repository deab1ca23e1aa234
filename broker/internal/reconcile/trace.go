package reconcile

import (
	"context"
	"fmt"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates"
)

// leaveTrace puts the operation of a child that lives on its parent into the secrets
// repository. It comes before the parent hears of it, or a restore could hide the child.
func (l *Loop) leaveTrace(ctx context.Context, job Job) error {
	v, err := l.fleet.Cached()
	if err != nil {
		return err
	}
	rec, err := v.Reader.Record(v.Templates, job.InstanceID)
	if err != nil || rec == nil || !rec.Hosted() {
		return err
	}
	if trace, err := v.Reader.Trace(v.Secrets, job.InstanceID); err != nil || trace != nil && trace.Epoq == job.Token.Epoq {
		return err
	}
	return l.fleet.CommitSecrets(ctx, ifDue(job, func(v fleet.View, i lifecycle.Instance) (gitstore.Change, error) {
		trace, err := v.Reader.Trace(v.Secrets, job.InstanceID)
		if err != nil {
			return gitstore.Change{}, err
		}
		if trace.Loss(i.Record) != nil {
			return gitstore.Change{}, fmt.Errorf("the parent has heard of the later epoq %s, so the templates repository may have been restored: run `epoq doctor`", trace.Epoq)
		}
		var edits templates.Edits
		err = edits.PutTrace(i.Record.Trace())
		return fleet.Change(edits, i.Record, string(job.Token.Kind)), err
	}))
}

// removeTrace comes before a record is forgotten.
func (l *Loop) removeTrace(ctx context.Context, job Job) error {
	return l.fleet.CommitSecrets(ctx, ifDue(job, func(v fleet.View, i lifecycle.Instance) (gitstore.Change, error) {
		if trace, err := v.Reader.Trace(v.Secrets, job.InstanceID); trace == nil {
			return gitstore.Change{}, err
		}
		return fleet.Change(templates.Edits{Remove: []string{templates.TracePath(job.InstanceID)}}, i.Record, string(lifecycle.Forget)), nil
	}))
}
