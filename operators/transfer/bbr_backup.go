package transfer

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/epoq-broker/epoq/operators/backups"
)

// backUpWithBBR leaves the unlocks after a failure to the clean-up.
func (v *visit) backUpWithBBR(ctx context.Context, to *backups.Upload) error {
	jobs, err := v.discover(ctx)
	if err != nil {
		return err
	}
	artifacts := artifactsToBackUp(jobs)
	if len(artifacts) == 0 {
		return fmt.Errorf("%w: no job has a backup script, so the service needs backups.backup and backups.restore", ErrNoScripts)
	}
	waves, err := lockOrder(jobs, func(j *bbrJob) []jobName { return j.BackupLockedBefore })
	if err != nil {
		return err
	}
	if err := v.claimAll(ctx, jobs); err != nil {
		return err
	}
	due, err := v.lock(ctx, waves, backupLock, backupUnlock)
	if err != nil {
		return err
	}
	v.begin("backing up")
	if err := each(artifacts, func(a artifact) error { return a.runScript(ctx, backupScript) }); err != nil {
		return err
	}
	v.backedUp = true
	v.begin("unlocking")
	_ = v.unlock(ctx, due, unchanged) // The backup is good all the same. The clean-up tries again, and reports.

	v.begin("copying the backup out")
	var total atomic.Int64
	err = each(artifacts, func(a artifact) error {
		bytes, err := a.copyOut(ctx, to)
		total.Add(bytes)
		return err
	})
	if err != nil {
		return err
	}
	// One artifact may be empty, as on a replica.
	if total.Load() == 0 {
		return fmt.Errorf("%w: the backup scripts wrote nothing", backups.ErrEmpty)
	}
	return nil
}

func artifactsToBackUp(jobs []*bbrJob) (artifacts []artifact) {
	for _, job := range having(jobs, backupScript) {
		part := backups.JobPart(job.on.Group, job.on.Index, job.name)
		if job.oneForAll && job.on.Bootstrap {
			part = job.sharedPart()
		}
		artifacts = append(artifacts, artifact{job, part})
	}
	return artifacts
}
