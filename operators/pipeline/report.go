package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/templates/record"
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
func (p *Pipeline) Report(ctx context.Context, id string, epoq completion.Epoq, outcome Outcome) error {
	outcome.Manifest, outcome.Applied = normalized(outcome.Manifest), normalized(outcome.Applied)
	outcome.Failed = strings.TrimSpace(outcome.Failed)
	set := slices.DeleteFunc([]bool{len(outcome.Manifest) > 0, outcome.Failed != "", outcome.Deleted}, func(is bool) bool { return !is })
	if len(set) != 1 {
		return errors.New("a report needs exactly one of a manifest, a reason for failure and a deletion, and it must not be empty")
	}
	if (len(outcome.Applied) > 0 || outcome.Unchanged) && outcome.Failed == "" {
		return errors.New("only a report of failure says how far it got")
	}
	start := time.Now()
	seen, err := p.load(ctx, subject{id: id}, start)
	if err != nil {
		return err
	}
	if seen.record.Hosted() {
		return fmt.Errorf("instance %s has no work for a pipeline: it lives on its parent's deployment", id)
	}
	outcome.Failed = p.reasonOf(ctx, seen, outcome.Failed)
	outcome.committableApplied = p.committable(ctx, seen, outcome.Applied)
	manifest, digest := []byte(nil), ""
	if len(outcome.Manifest) > 0 {
		manifest = p.committable(ctx, seen, outcome.Manifest)
		digest = digestOf(manifest, nil) // one of a manifest with secrets would confirm a guess
	} else if epoq == seen.record.Desired.Epoq {
		manifest, err = p.render(seen)
		digest = digestOf(manifest, err)
	}
	err = p.update(ctx, subject{id: id}, start, func(i instance) (gitstore.Change, error) {
		return i.outcomeChange(epoq, outcome, manifest, digest)
	})
	if err != nil {
		return fmt.Errorf("reporting epoq %s of %s: %w", epoq, seen.record.Deployment, err)
	}
	return nil
}

// reasonOf returns another CI's reason as one short line.
func (p *Pipeline) reasonOf(ctx context.Context, i instance, reason string) string {
	return clipped(strings.Join(strings.Fields(p.reported(ctx, i, reason)), " "), 1000)
}

// outcomeChange returns the commit of an outcome. manifest is the one that was deployed or tried.
func (i instance) outcomeChange(epoq completion.Epoq, outcome Outcome, manifest []byte, digest string) (change gitstore.Change, err error) {
	applied, err := i.appliedNews(epoq, outcome)
	if err != nil {
		return change, err
	}
	result, err := i.resultOf(epoq, outcome, digest)
	switch {
	case errors.Is(err, errLate) && i.stillHolds(epoq) && (applied != nil || len(outcome.Manifest) > 0):
		change.Message = fmt.Sprintf("Report the late deploy of %s at epoq %s", i.record.Deployment, epoq)
		err = nil
		if len(outcome.Manifest) > 0 {
			err = verify(outcome.Manifest, i.record, epoq)
			change.Write(i.paths.Manifest, manifest, 0o644)
			change.Remove(i.paths.Applied)
		}
	case err != nil, applied == nil && i.shows(result, manifest):
		return change, err
	default:
		change, err = resultChange(i, result, manifest, time.Now())
	}
	if applied != nil {
		change.Write(i.paths.Applied, applied, 0o644)
	}
	return change, err
}

// stillHolds reports whether the director has what an older deploy left, as no later operation has reached it.
func (i instance) stillHolds(epoq completion.Epoq) bool {
	report := i.actual.Report
	deleted := report.Action == completion.Delete && report.State == completion.Succeeded
	return actionAt(i.record, epoq) == completion.Deploy && !i.actual.Holds().Supersedes(epoq) && !deleted && recordedAfter(i.record, epoq).IsZero()
}

// appliedNews checks an outcome's Applied, and returns it unless git has a manifest of that epoq already.
func (i instance) appliedNews(epoq completion.Epoq, outcome Outcome) ([]byte, error) {
	if (len(outcome.Applied) > 0 || outcome.Unchanged) && actionAt(i.record, epoq) == completion.Delete {
		return nil, errors.New("that epoq asks for a delete, and only a deploy says how far it got")
	}
	if len(outcome.Applied) == 0 {
		return nil, nil
	}
	marker, err := record.ParseMarker(outcome.Applied)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the applied manifest: %w", err)
	case marker.Foreign(i.record) != "":
		return nil, errors.New("the applied manifest is not this instance's: " + marker.Foreign(i.record))
	case outcome.Unchanged && marker.Epoq == epoq && i.actual.Deployed != epoq:
		return nil, errors.New("the applied manifest is that of this deploy, so it has changed something")
	case marker.Epoq.IsZero(), !marker.Epoq.Supersedes(i.actual.Holds()):
		return nil, nil
	}
	return outcome.committableApplied, verify(outcome.Applied, i.record, marker.Epoq)
}

var errLate = errors.New("the report is late")

// resultOf returns the report for an outcome, if the instance can accept that.
func (i instance) resultOf(epoq completion.Epoq, outcome Outcome, digest string) (completion.Report, error) {
	action := actionAt(i.record, epoq)
	result := i.firstClaim(goal{action, epoq})
	result.State, result.Digest, result.Step = completion.Succeeded, digest, completion.Step{}
	if outcome.Failed != "" {
		result.State, result.Reason = completion.Failed, outcome.Failed
	}
	// An earlier try at the same epoq may have got further.
	switch tried := i.actual.Report.Epoq == epoq && i.actual.Report.Extent != completion.Unchanged; {
	case markerOf(outcome.Applied).Epoq == epoq:
		result.Extent = completion.Applied
	case outcome.Unchanged && !tried:
		result.Extent = completion.Unchanged
	}
	newer := i.newerThan(epoq)
	if newer.IsZero() {
		newer = recordedAfter(i.record, epoq)
	}
	deleted := !i.record.Deletion.Gone.IsZero() || i.actual.Report.Says(epoq, completion.Succeeded)
	switch {
	case action == "":
		return result, fmt.Errorf("the instance's record has no such epoq; its latest is %s, and `epoq pending` lists what is asked", i.record.Last().Epoq)
	case !newer.IsZero():
		return result, fmt.Errorf("%w: epoq %s has been reported since, so nothing was written", errLate, newer)
	case outcome.Deleted && action != completion.Delete:
		return result, errors.New("that epoq asks for a deploy, not a delete")
	// One that has timed out is accepted: the broker must know that the data is gone.
	case outcome.Deleted && !deleted && (i.record.Last().Epoq != epoq || !i.record.Deletion.Cleared):
		return result, errors.New("the record does not ask for this delete: it is not cleared yet, or a later request has taken its place")
	case outcome.Deleted:
		return result, nil
	case action == completion.Delete && outcome.Failed == "":
		return result, errors.New("that epoq asks for a delete, not a deploy")
	case action == completion.Delete && deleted:
		return result, errors.New("the delete has already succeeded")
	case outcome.Failed == "":
		return result, verify(outcome.Manifest, i.record, epoq)
	case i.actual.Deployed == epoq && (i.record.Desired.Linked == "" || i.actual.Report.Says(epoq, completion.Succeeded) && i.actual.Report.Digest == digest):
		return result, errors.New("the deploy has already succeeded")
	}
	return result, nil
}

// shows reports whether a result is in the repositories already.
func (i instance) shows(result completion.Report, manifest []byte) bool {
	report := i.actual.Report
	switch {
	case result.State == completion.Failed:
		return report.Says(result.Epoq, result.State) && report.Reason == result.Reason && report.Extent == result.Extent && (result.Digest == "" || report.Digest == result.Digest)
	case result.Action == completion.Delete:
		return !i.record.Deletion.Gone.IsZero() || report.Says(result.Epoq, result.State) && !i.actual.Present()
	}
	committed, _ := fs.ReadFile(i.Secrets, i.paths.Manifest) // one that is missing differs
	return report.Says(result.Epoq, result.State) && bytes.Equal(committed, manifest)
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
