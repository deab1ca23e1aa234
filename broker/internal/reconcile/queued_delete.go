package reconcile

import (
	"cmp"
	"context"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/gitstore"
)

// startDelete starts a delete that has waited for an update, under the guards of any other.
func (l *Loop) startDelete(ctx context.Context, job Job) error {
	l.fleet.CheckClock(ctx, job.InstanceID)
	return l.fleet.Commit(ctx, ifDue(job, func(v fleet.View, i lifecycle.Instance) (gitstore.Change, error) {
		i, err := v.WithValues(i)
		if err != nil {
			return gitstore.Change{}, err
		}
		decision, err := v.DecideDelete(i, job.InstanceID, func(i lifecycle.Instance) (lifecycle.Decision, error) {
			return lifecycle.StartQueuedDelete(i, v.ServiceOf(i.Record), l.fleet.Deployer.DeletesOnApproval(), v.Now), nil
		})
		if lifecycle.Is(err, lifecycle.NotPossible) {
			reason, _ := lifecycle.Reason(err)
			decision = lifecycle.FailQueuedDelete(i, reason, v.Now)
		} else if err != nil {
			return gitstore.Change{}, err
		}
		if err := l.fleet.Deployer.AdmitsDelete(i, decision); err != nil {
			l.fleet.Log.Warn("a queued delete was not started", "instance_id", job.InstanceID, "error", err)
			decision = lifecycle.FailQueuedDelete(i, "The service's operator must look into this delete first. Nothing was deleted.", v.Now)
		}
		return fleet.RecordChange(decision.Record, cmp.Or(decision.Verb, string(job.Step)))
	}))
}
