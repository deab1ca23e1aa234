package ci

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// An Outcome is what another CI made of a piece of Work. It has exactly one of
// Manifest, Failed and Deleted.
type Outcome struct {
	// Manifest was deployed, and its errands have passed.
	Manifest []byte
	// Failed is why a deploy or delete failed. The tenant sees it.
	Failed string
	// Deleted says that the deployment no longer exists.
	Deleted bool

	// A deploy that failed counts as partly applied, unless one of these says more.
	// Applied is the director's manifest afterwards. Unchanged says that no task was
	// submitted, or that it ended before it changed any instance.
	Applied   []byte
	Unchanged bool

	committableApplied []byte
}

// Report commits the outcome of the work on an instance at an epoq. Repeating a
// report changes nothing. One that does not fit the instance's record is an error and
// changes nothing either. Of one that comes after a newer report, only the director's
// manifest is taken, and only if no newer deploy has reached the director.
func (c *Commands) Report(ctx context.Context, id string, epoq completion.Epoq, outcome Outcome) error {
	outcome.Manifest, outcome.Applied = normalized(outcome.Manifest), normalized(outcome.Applied)
	outcome.Failed = strings.TrimSpace(outcome.Failed)
	set := slices.DeleteFunc([]bool{len(outcome.Manifest) > 0, outcome.Failed != "", outcome.Deleted}, func(is bool) bool { return !is })
	if len(set) != 1 {
		return errors.New("a report needs exactly one of a manifest, a reason for failure and a deletion, and it must not be empty")
	}
	if outcome.saysHowFar() && outcome.Failed == "" {
		return errors.New("only a report of failure says how far it got")
	}
	start := time.Now()
	seen, err := c.instance(ctx, id, start)
	if err != nil {
		return err
	}
	if seen.Record.Hosted() {
		return fmt.Errorf("instance %s has no work for a pipeline: it lives on its parent's deployment", id)
	}
	outcome.Failed = c.reasonOf(ctx, seen, outcome.Failed)
	outcome.committableApplied = c.source.Committable(ctx, seen, outcome.Applied)
	manifest, digest := []byte(nil), ""
	if len(outcome.Manifest) > 0 {
		manifest = c.source.Committable(ctx, seen, outcome.Manifest)
		digest = work.DigestOf(manifest, nil) // one of a manifest with secrets would confirm a guess
	} else if epoq == seen.Record.Desired.Epoq {
		manifest, err = c.source.Render(seen)
		digest = work.DigestOf(manifest, err)
	}
	err = c.commit(ctx, id, start, func(v repos.View) (gitstore.Change, error) {
		i, err := c.source.Instance(v, id)
		if err != nil {
			return gitstore.Change{}, err
		}
		return outcomeChange(i, epoq, outcome, manifest, digest)
	})
	if err != nil {
		return fmt.Errorf("reporting epoq %s of %s: %w", epoq, seen.Record.Deployment, err)
	}
	return nil
}

// reasonOf returns another CI's reason as one short line.
func (c *Commands) reasonOf(ctx context.Context, subject work.Subject, reason string) string {
	return work.Clip(strings.Join(strings.Fields(c.source.Reported(ctx, subject, reason)), " "), 1000)
}

// outcomeChange returns the commit of an outcome. manifest is the one that was deployed or tried.
func outcomeChange(i work.Instance, epoq completion.Epoq, outcome Outcome, manifest []byte, digest string) (change gitstore.Change, err error) {
	applied, err := appliedNews(i, epoq, outcome)
	if err != nil {
		return change, err
	}
	result, err := resultOf(i, epoq, outcome, digest)
	hasManifest := applied != nil || len(outcome.Manifest) > 0
	switch {
	case errors.Is(err, errLate) && hasManifest && stillDeployed(i, epoq):
		change.Message = fmt.Sprintf("Report the late deploy of %s at epoq %s", i.Record.Deployment, epoq)
		err = nil
		if len(outcome.Manifest) > 0 {
			err = work.Verify(outcome.Manifest, i.Record, epoq)
			change.Write(i.Paths.Manifest, manifest, 0o644)
			change.Remove(i.Paths.Applied)
		}
	case err != nil, applied == nil && shows(i, result, manifest):
		return change, err
	default:
		change, err = i.Change(work.Entry{Report: result, Manifest: manifest}, time.Now())
	}
	if applied != nil {
		change.Write(i.Paths.Applied, applied, 0o644)
	}
	return change, err
}

// stillDeployed reports whether the director has what an older deploy left, as no later operation has reached it.
func stillDeployed(i work.Instance, epoq completion.Epoq) bool {
	report := i.Actual.Report
	deleted := report.Action == completion.Delete && report.State == completion.Succeeded
	if deleted || actionAt(i.Record, epoq) != completion.Deploy {
		return false
	}
	return !i.Actual.OnDirector().Supersedes(epoq) && recordedAfter(i.Record, epoq).IsZero()
}

// appliedNews checks an outcome's Applied, and returns it unless git has a manifest of that epoq already.
func appliedNews(i work.Instance, epoq completion.Epoq, outcome Outcome) ([]byte, error) {
	if outcome.saysHowFar() && actionAt(i.Record, epoq) == completion.Delete {
		return nil, errors.New("that epoq asks for a delete, and only a deploy says how far it got")
	}
	if len(outcome.Applied) == 0 {
		return nil, nil
	}
	marker, err := record.ParseMarker(outcome.Applied)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the applied manifest: %w", err)
	case marker.Foreign(i.Record) != "":
		return nil, errors.New("the applied manifest is not this instance's: " + marker.Foreign(i.Record))
	case outcome.Unchanged && marker.Epoq == epoq && i.Actual.Deployed != epoq:
		return nil, errors.New("the applied manifest is that of this deploy, so it has changed something")
	case marker.Epoq.IsZero(), !marker.Epoq.Supersedes(i.Actual.OnDirector()):
		return nil, nil
	}
	return outcome.committableApplied, work.Verify(outcome.Applied, i.Record, marker.Epoq)
}

var errLate = errors.New("the report is late")

func (o Outcome) saysHowFar() bool { return len(o.Applied) > 0 || o.Unchanged }

// resultOf returns the report for an outcome, if the instance can accept that.
func resultOf(i work.Instance, epoq completion.Epoq, outcome Outcome, digest string) (completion.Report, error) {
	before, action := i.Actual.Report, actionAt(i.Record, epoq)
	if action == "" {
		return completion.Report{}, fmt.Errorf("the instance's record has no such epoq; its latest is %s, and `epoq pending` lists what is asked", i.Record.Last().Epoq)
	}
	if newer := cmp.Or(i.NewerThan(epoq), recordedAfter(i.Record, epoq)); !newer.IsZero() {
		return completion.Report{}, fmt.Errorf("%w: epoq %s has been reported since, so nothing was written", errLate, newer)
	}
	result := work.FirstClaim(before, work.Goal{Action: action, Epoq: epoq})
	result.State, result.Digest, result.Step = completion.Succeeded, digest, completion.Step{}
	if outcome.Failed != "" {
		result.State, result.Reason = completion.Failed, outcome.Failed
	}
	earlierTryGotFurther := before.Epoq == epoq && before.Extent != completion.Unchanged
	switch {
	case work.MarkerOf(outcome.Applied).Epoq == epoq:
		result.Extent = completion.Applied
	case outcome.Unchanged && !earlierTryGotFurther:
		result.Extent = completion.Unchanged
	}
	if action == completion.Delete {
		return result, acceptDelete(i, epoq, outcome)
	}
	return result, acceptDeploy(i, epoq, outcome, digest)
}

// acceptDelete also accepts a delete that has timed out: the broker must know that the data is gone.
func acceptDelete(i work.Instance, epoq completion.Epoq, outcome Outcome) error {
	if len(outcome.Manifest) > 0 {
		return errors.New("that epoq asks for a delete, not a deploy")
	}
	succeeded := !i.Record.Deletion.Gone.IsZero() || i.Actual.Report.Says(epoq, completion.Succeeded)
	if succeeded && !outcome.Deleted {
		return errors.New("the delete has already succeeded")
	}
	if succeeded || !outcome.Deleted {
		return nil
	}
	if i.Record.Last().Epoq != epoq || !i.Record.Deletion.Cleared {
		return errors.New("the record does not ask for this delete: it is not cleared yet, or a later request has taken its place")
	}
	return nil
}

func acceptDeploy(i work.Instance, epoq completion.Epoq, outcome Outcome, digest string) error {
	if outcome.Deleted {
		return errors.New("that epoq asks for a deploy, not a delete")
	}
	if outcome.Failed == "" {
		return work.Verify(outcome.Manifest, i.Record, epoq)
	}
	if i.Actual.Deployed != epoq {
		return nil
	}
	// An edit of a linked model is deployed under the same epoq, and may fail.
	sameManifest := i.Actual.Report.Says(epoq, completion.Succeeded) && i.Actual.Report.Digest == digest
	if i.Record.Desired.Linked != "" && !sameManifest {
		return nil
	}
	return errors.New("the deploy has already succeeded")
}

// shows reports whether a result is in the repositories already.
func shows(i work.Instance, result completion.Report, manifest []byte) bool {
	report := i.Actual.Report
	deleted := result.Action == completion.Delete && result.State == completion.Succeeded
	if deleted && !i.Record.Deletion.Gone.IsZero() { // its report may be pruned
		return true
	}
	if !report.Says(result.Epoq, result.State) {
		return false
	}
	if deleted {
		return !i.Actual.Present()
	}
	if result.State == completion.Failed {
		sameDigest := result.Digest == "" || report.Digest == result.Digest
		return report.Reason == result.Reason && report.Extent == result.Extent && sameDigest
	}
	committed, _ := fs.ReadFile(i.Secrets, i.Paths.Manifest) // one that is missing differs
	return bytes.Equal(committed, manifest)
}

// actionAt returns what a record asked for at an epoq, or "" if it knows no such epoq.
func actionAt(rec *record.Record, epoq completion.Epoq) completion.Action {
	n := slices.IndexFunc(rec.Operations, func(op record.Operation) bool { return op.Epoq == epoq })
	switch {
	case n >= 0 && rec.Operations[n].Kind == record.Delete:
		return completion.Delete
	case n >= 0, epoq == rec.Desired.Epoq:
		return completion.Deploy
	}
	return ""
}

// recordedAfter returns a later epoq than e whose success is on record, if there
// is one. The secrets repository forgets a deletion; the record does not. The
// latest delete counts only once the deployment is gone, as the broker may call
// it a success before a pipeline has caught up.
func recordedAfter(rec *record.Record, e completion.Epoq) completion.Epoq {
	for _, op := range slices.Backward(rec.Operations) {
		open := op.Kind == record.Delete && op.Epoq == rec.Last().Epoq && rec.Deletion.Gone.IsZero()
		if op.Outcome == completion.Succeeded && op.Epoq.Supersedes(e) && !open {
			return op.Epoq
		}
	}
	return completion.Epoq{}
}
