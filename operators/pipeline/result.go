package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/director"
)

// maxDetail keeps a report small whatever the director says.
const maxDetail = 16 << 10

// reportChange returns the change that writes a report and nothing else.
func reportChange(i instance, report completion.Report, now time.Time) (gitstore.Change, error) {
	report.At = now.UTC().Truncate(time.Millisecond)
	verb := "Report " + string(report.State)
	switch {
	case report.State != completion.InProgress:
	case report.Task == 0:
		verb = "Claim"
	default:
		verb = "Note progress of"
	}
	if i.run != nil {
		return runReportChange(i, report, verb)
	}
	report.FailedTask = 0
	if report.State != completion.Succeeded {
		report.FailedTask = i.failedTask()
	}
	data, err := report.Encode()
	change := gitstore.Change{Message: fmt.Sprintf("%s %s of %s at epoq %s", verb, report.Action, i.record.Deployment, report.Epoq)}
	change.Write(i.paths.Report, data, 0o644)
	return change, err
}

// resultChange returns the change that writes a result. manifest is the one that
// was deployed or tried, if it is known. A file of a newer epoq stays as it is.
//
// A failed deploy always leaves a failure file. It may have left machines, and
// the broker takes a deployment with no file and no claim for deleted.
func resultChange(i instance, result completion.Report, manifest []byte, now time.Time) (gitstore.Change, error) {
	result.Claim, result.Stage = "", ""
	change, err := reportChange(i, result, now)
	if i.run != nil {
		return change, err
	}
	newerManifest, newerFailure := i.actual.Deployed.Supersedes(result.Epoq), i.actual.Failed.Supersedes(result.Epoq)
	if result.State == completion.Failed {
		if manifest == nil {
			manifest = placeholder(i.record, result.Epoq)
		}
		if result.Action == completion.Deploy && !newerFailure {
			change.Write(i.paths.Failure, manifest, 0o644)
		}
		return change, err
	}
	if !newerFailure {
		change.Remove(i.paths.Failure)
	}
	if !i.actual.Applied.Supersedes(result.Epoq) {
		change.Remove(i.paths.Applied)
	}
	switch {
	case newerManifest:
	case result.Action == completion.Deploy:
		change.Write(i.paths.Manifest, manifest, 0o644)
	default:
		change.Remove(i.paths.Manifest)
	}
	return change, err
}

// tried returns the manifest of a claim, or nil if it is not to be had any more.
func (j *job) tried(i instance, claim completion.Report) []byte {
	if claim.Action != completion.Deploy {
		return nil
	}
	if j.posted != nil && digestOf(j.posted, nil) == claim.Digest {
		return j.posted
	}
	if manifest, err := j.p.render(i); digestOf(manifest, err) == claim.Digest {
		return manifest
	}
	return nil
}

func (j *job) succeed(ctx context.Context, i instance, claim completion.Report, manifest []byte) error {
	claim.State, claim.Step, j.held = completion.Succeeded, completion.Step{}, nil
	err := j.conclude(ctx, i, claim, manifest, "")
	if j.keepsDeclining(err) {
		return j.concludeBare(ctx, i, claim, err)
	}
	if err == nil {
		j.log.Info(string(claim.Action)+" succeeded", "epoq", claim.Epoq, "task", claim.Task)
	}
	return err
}

func (j *job) fail(ctx context.Context, i instance, claim completion.Report, f failure) error {
	if f.quoted != "" {
		f.detail = strings.Replace(f.detail, f.quoted, j.quotable(ctx, i, claim.Task, f.quoted), 1)
	}
	claim.State, claim.Reason, claim.Detail = completion.Failed, f.reason, clipped(f.detail, maxDetail)
	claim.Obstacle = f.obstacle
	if claim.Action == completion.Deploy {
		claim.Extent = j.extent(ctx, i, claim)
	}
	if claim.Step.Kind == completion.PreUpgradeTask && claim.Task != 0 {
		claim.Detail += "\nIt is a pre_upgrade errand, and runs on the version that is deployed. An operator's command goes without it, given --skip-pre-upgrade."
	}
	if advice := i.skipAdvice(claim); advice != "" {
		claim.Detail += "\n" + strings.TrimSpace(advice)
	}
	logged := i.record.Redact(f.detail)
	if f.output != "" {
		claim.Detail += "\n" + f.output
	}
	err := j.conclude(ctx, i, claim, j.tried(i, claim), string(j.p.committable(ctx, i, []byte(f.superseding))))
	if j.keepsDeclining(err) {
		return j.concludeBare(ctx, i, claim, err)
	}
	if err == nil {
		j.log.Error(string(claim.Action)+" failed", "epoq", claim.Epoq, "task", claim.Task, "reason", i.record.Redact(f.reason), "detail", clipped(logged, maxDetail))
	}
	return err
}

// extent says how far a deploy has got that is about to fail. It is Unchanged only
// if no task of it can have changed anything.
func (j *job) extent(ctx context.Context, i instance, claim completion.Report) completion.Extent {
	open := i.actual.Report
	switch {
	case markerOf(j.held).Epoq == claim.Epoq, i.actual.Holds() == claim.Epoq && open.Step.Kind == completion.ErrandTask:
		return completion.Applied
	case goalOf(open) != goalOf(claim) && j.mayBeSubmitted(ctx, claim):
	case goalOf(open) != goalOf(claim), open.State == completion.Succeeded:
		return completion.Unchanged
	case open.State == completion.Failed:
		return cmp.Or(open.Extent, completion.Partial)
	case open.Claim == "", open.Step.Kind == completion.ErrandTask: // another CI's, or past its deploy
	case open.Attempt > 1 && i.actual.Failed == claim.Epoq: // an earlier try may have got further
	case isUpload(open.Step), open.Step.Kind == completion.PreUpgradeTask, open.Claim == j.harmless, j.unusedClaims[open.Claim]:
		return completion.Unchanged
	}
	return completion.Partial
}

// mayBeSubmitted reports whether the director has a deploy of which git has no claim, as after a restore, or cannot say.
func (j *job) mayBeSubmitted(ctx context.Context, claim completion.Report) bool {
	claim.Step = completion.DeployStep
	_, exists, err := j.taskOf(ctx, claim)
	return exists || errors.Is(err, director.ErrUnavailable)
}

// withNews returns the change that write makes of a report, with what else git has yet to hear.
func (j *job) withNews(i instance, report completion.Report, write func(completion.Report) (gitstore.Change, error)) (gitstore.Change, error) {
	if !j.gitDown.IsZero() {
		report.GitDelay += int(time.Since(j.gitDown)/time.Second) + 1
	}
	report.Disks = cmp.Or(j.disks, i.actual.Report.Disks)
	change, err := write(report)
	if held, epoq := j.held, markerOf(j.held).Epoq; held != nil && !i.actual.Holds().Supersedes(epoq) {
		if j.refusals >= patientRefusals {
			held = placeholder(i.record, epoq)
		}
		change.Write(i.paths.Applied, held, 0o644)
	}
	return change, err
}

// conclude commits a result. That of a claim is a fact, whatever is asked by
// now. One that was reached with no claim holds only while its goal does.
func (j *job) conclude(ctx context.Context, seen instance, result completion.Report, manifest []byte, superseding string) error {
	needs := goalOf(result)
	if seen.claimed() {
		needs = goal{}
	}
	err := j.commit(ctx, seen, needs, func(i instance) (gitstore.Change, error) {
		if i.run != nil {
			i.run.report.ExitCode, i.run.report.Output = seen.run.report.ExitCode, seen.run.report.Output
		}
		change, err := j.withNews(i, result, func(report completion.Report) (gitstore.Change, error) {
			return resultChange(i, report, manifest, j.p.now())
		})
		if superseding != "" && !i.actual.Deployed.Supersedes(result.Epoq) {
			change.Write(i.paths.Manifest, []byte(superseding), 0o644)
		}
		return change, err
	})
	if err == nil {
		j.troubles, j.wasted, j.uploaded = 0, 0, nil
		j.held, j.gitDown, j.uncancelled = nil, time.Time{}, nil
	}
	return err
}

// clipped returns the start of a text, in at most about limit bytes.
func clipped(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
