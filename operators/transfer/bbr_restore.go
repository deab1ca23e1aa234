package transfer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/epoq-broker/epoq/operators/backups"
)

// restoreWithBBR leaves the unlocks after a failure to the clean-up.
func (v *visit) restoreWithBBR(ctx context.Context, from source, changing func() error) error {
	jobs, err := v.discover(ctx)
	if err != nil {
		return err
	}
	artifacts, err := artifactsToRestore(jobs, from.Parts)
	if err != nil {
		return err
	}
	waves, err := lockOrder(jobs, func(j *bbrJob) []jobName { return j.RestoreLockedBefore })
	if err != nil {
		return err
	}
	if err := v.claimAll(ctx, jobs); err != nil {
		return err
	}
	v.begin("copying the backup in")
	if err := each(artifacts, func(a artifact) error { return a.copyIn(ctx, from) }); err != nil {
		return err
	}
	oneByOne := slices.Collect(slices.Chunk(slices.Concat(waves...), 1))
	due, err := v.lock(ctx, oneByOne, restoreLock, restoreUnlock)
	if err != nil {
		return err
	}
	if err := changing(); err != nil {
		return err
	}
	v.begin("restoring")
	for _, a := range artifacts {
		if err := a.runScript(ctx, restoreScript); err != nil {
			return err
		}
	}
	// These often start the servers on the restored data, so a restore has not succeeded without them.
	v.begin("unlocking")
	return v.unlock(ctx, due, unchanged)
}

// artifactsToRestore gives each job with a restore script its part, and refuses if a job or a part is left over.
func artifactsToRestore(jobs []*bbrJob, parts []backups.Part) (artifacts []artifact, _ error) {
	restoring := having(jobs, restoreScript)
	if len(restoring) == 0 {
		return nil, fmt.Errorf("%w: no job has a restore script", ErrNoScripts)
	}
	for _, job := range restoring {
		if job.RestoreName != "" {
			return nil, fmt.Errorf("%w: the metadata of %s has restore_name, which BBR has replaced by bbr.backup_one_restore_all", ErrMetadata, job)
		}
		part := partFor(job, restoring, parts)
		if part.Name == "" {
			return nil, fmt.Errorf("%w: it has nothing for %s", ErrMismatch, job)
		}
		artifacts = append(artifacts, artifact{job, part})
	}
	for _, part := range parts {
		used := slices.ContainsFunc(artifacts, func(a artifact) bool { return a.part == part })
		if !used && !slices.ContainsFunc(jobs, func(j *bbrJob) bool { return j.needsNot(part) }) {
			return nil, fmt.Errorf("%w: no machine and job would restore its part %s", ErrMismatch, part.Name)
		}
	}
	return artifacts, nil
}

// partFor returns the zero part if there is none. An instance that was replaced has another index, so
// the parts and the instances that share no index are paired in order. bbr refuses those.
func partFor(job *bbrJob, restoring []*bbrJob, parts []backups.Part) backups.Part {
	if job.oneForAll {
		return find(parts, func(p backups.Part) bool { return p.Artifact == job.sharedPart().Artifact })
	}
	unpaired := slices.DeleteFunc(slices.Clone(parts), func(p backups.Part) bool { return !job.madeOnItsGroup(p) })
	slices.SortFunc(unpaired, func(a, b backups.Part) int { return cmp.Compare(a.Index, b.Index) })
	var waiting []*bbrJob
	for _, peer := range restoring {
		if peer.name != job.name || peer.on.Group != job.on.Group {
			continue
		}
		at := slices.IndexFunc(unpaired, func(p backups.Part) bool { return p.Index == peer.on.Index })
		if at < 0 {
			waiting = append(waiting, peer)
			continue
		}
		if peer == job {
			return unpaired[at]
		}
		unpaired = slices.Delete(unpaired, at, at+1)
	}
	if at := slices.Index(waiting, job); at < len(unpaired) {
		return unpaired[at]
	}
	return backups.Part{}
}

func (j *bbrJob) madeOnItsGroup(part backups.Part) bool {
	return part.Job == j.name && part.Group == j.on.Group
}

// needsNot reports whether the job makes such a part, and by its own design never restores it.
func (j *bbrJob) needsNot(part backups.Part) bool {
	if j.has(restoreScript) {
		return j.oneForAll && j.madeOnItsGroup(part)
	}
	return j.has(backupScript) && (j.madeOnItsGroup(part) || part.Artifact == j.sharedPart().Artifact)
}
