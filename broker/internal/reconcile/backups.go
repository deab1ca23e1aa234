package reconcile

import (
	"context"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// removeBackups removes those of a deleted instance, once a second clock agrees that they have been kept for long enough.
func (l *Loop) removeBackups(ctx context.Context, job Job) error {
	v, err := l.fleet.Fresh(ctx) // it cannot be taken back
	if err != nil {
		return err
	}
	i, err := stillDue(v, job)
	if i.Record == nil {
		return err
	}
	if loss := v.KnownLost(job.InstanceID); loss != nil {
		return fmt.Errorf("a restore has taken what came after the delete: %w", lifecycle.Explain(loss))
	}
	now := v.Now
	director, err := l.fleet.DirectorOf(i.Record)
	if err == nil && director.Clock != nil {
		now, err = director.Time(ctx)
	}
	if err != nil {
		return fmt.Errorf("backups are removed only when the director's clock agrees: %w", err)
	}
	keep := time.Duration(i.Record.Settings.Backups.KeepAfterDelete)
	if svc := v.ServiceOf(i.Record); svc != nil && svc.Backups != nil {
		keep = max(keep, svc.Backups.KeepAfterDelete)
	}
	return l.archive.RemoveAll(ctx, v, i.Record, keep, now)
}
