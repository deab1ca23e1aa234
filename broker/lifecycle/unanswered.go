package lifecycle

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// lateDeploy is for how long after its timeout a deploy with no result is still expected.
// There must be an end to that, or a deployer that is down would stop an instance's backups.
const lateDeploy = 2 * time.Hour

// ErrDeployMayStart refuses a backup or a restore while DeployMayStart.
var ErrDeployMayStart = Refuse(OperationRunning,
	"An update has timed out and may still be deployed, which would spoil a backup or a restore. Try again when it has ended, or %.0f hours after its timeout.", lateDeploy.Hours())

// DeployMayStart reports whether a deployer that would not wait for a backup or a restore has yet to give the
// result of a deploy. A timeout does not end that: the deploy may be queued, or between two tries.
func (i Instance) DeployMayStart(by Deployer, now time.Time) bool {
	rec, last := i.Record, i.Record.Last()
	if by.TakesTurnsWithTransfers() || !i.Actual.Enabled || i.Superseded() {
		return false
	}
	// A job that has begun knows nothing of a later delete. But the delete must keep the time for its backup.
	if last.Kind == record.Delete && !now.Before(last.Started.Add(time.Duration(rec.Settings.Timeout))) {
		return false
	}
	return slices.ContainsFunc(rec.Operations, func(op record.Operation) bool {
		isAsked := op.Epoq == rec.Desired.Epoq && !op.AwaitsBackup()
		return isAsked && !i.hasResult(op) && now.Before(op.Deadline.Add(lateDeploy))
	})
}

// hasResult reports whether the deployer has said how the deploy of an operation has ended.
func (i Instance) hasResult(op record.Operation) bool {
	if op.Outcome == completion.Succeeded || i.Actual.Deployed == op.Epoq {
		return true
	}
	return i.Actual.Failed == op.Epoq || i.Actual.Report.Says(op.Epoq, completion.Failed)
}
