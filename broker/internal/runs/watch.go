package runs

import (
	"errors"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Depth says how far back Watch reads.
type Depth bool

// The depths.
const (
	ToLastSuccess Depth = false // which is all that health needs
	ToLastFailure Depth = true
)

// outcomes are what one extension's runs have come to. A cancelled run counts for nothing.
type outcomes struct {
	success, failure, active *Run
	// failing says that the failure is later than the success.
	failing bool
	// unreadable names the reports since the success that cannot be read.
	unreadable error
}

func outcomesOf(v fleet.View, runs *record.Runs, extension string, depth Depth) (o outcomes) {
	for _, request := range slices.Backward(runs.Requests) {
		if o.success != nil && (o.failure != nil || depth == ToLastSuccess) {
			break
		}
		if request.Extension != extension {
			continue
		}
		switch run, err := judgeRun(v, runs, request); {
		case err != nil:
			if o.success == nil {
				o.unreadable = errors.Join(o.unreadable, err)
			}
		case !run.Ended():
			o.active = &run
		case run.State == completion.Succeeded && isAhead(run.Requested, v.Now) && !happened(run.Finished, v.Now): // nothing says when
		case run.State == completion.Succeeded && o.success == nil:
			o.success = &run
		case run.State == completion.Failed && o.failure == nil:
			o.failure, o.failing = &run, o.success == nil
		}
	}
	return o
}

// lastOutcomes returns the ids of an extension's last success and last failure, and of an unfinished restore, which outlive its history.
func lastOutcomes(v fleet.View, runs *record.Runs, extension string) (ids []completion.Epoq) {
	o := outcomesOf(v, runs, extension, ToLastFailure)
	for _, request := range runs.Requests {
		if slices.ContainsFunc([]*Run{o.success, o.failure}, func(run *Run) bool { return run != nil && run.ID == request.ID.String() }) {
			ids = append(ids, request.ID)
		}
	}
	if unfinished, _ := runs.UnfinishedRestore(v.Secrets); unfinished != nil { // doctor names a report that cannot be read
		ids = append(ids, unfinished.ID)
	}
	return ids
}

// Watch judges each errand and backup that an instance's plan has as an extension, unless the instance was never
// deployed or is going. svc may be nil. The error names the files that cannot be read, so use the result in any case.
func Watch(v fleet.View, i lifecycle.Instance, svc *service.Service, depth Depth) (watched []Extension, err error) {
	runs, err := v.Reader.Runs(v.Templates, i.Record.InstanceID)
	state := i.State(v.Now)
	inUse := state != lifecycle.Deleting && lifecycle.FetchBinding(state) == nil
	if svc == nil || !inUse {
		return nil, err
	}
	unlisted := err != nil
	for n := range svc.Extensions {
		e := &svc.Extensions[n]
		switch {
		case !e.IsWatched() || !svc.Offers(e, i.Running(v.Now).PlanID):
		case unlisted:
			watched = append(watched, Extension{Name: e.Name(), Health: Unknown})
		default:
			o := outcomesOf(v, runs, e.Name(), depth)
			watched, err = append(watched, o.judge(e, created(i, v.Now), v.Now)), errors.Join(err, o.unreadable)
		}
	}
	return watched, err
}

// FailedRestore returns the restore that has left an instance's data half replaced, or nil, and whether
// the latest backup has failed too. svc may be nil. Watch names the files that cannot be read.
func FailedRestore(v fleet.View, rec *record.Record, svc *service.Service) (failed *record.RunRequest, backupsFail bool) {
	runs, err := v.Reader.Runs(v.Templates, rec.InstanceID)
	if err != nil {
		return nil, false
	}
	if failed, _ = runs.UnfinishedRestore(v.Secrets); failed == nil {
		return nil, false
	}
	if run, _ := judgeRun(v, runs, *failed); !run.Ended() {
		return nil, false
	}
	return failed, outcomesOf(v, runs, svc.TransferName(record.Backup), ToLastSuccess).failing
}

func (o outcomes) judge(e *service.Extension, created, now time.Time) Extension {
	judged := Extension{Name: e.Name(), Health: NeverRun, LastSuccess: o.success.Summary(), LastFailure: o.failure.Summary(), Active: o.active.Summary()}
	since := created
	if o.success != nil {
		judged.Health, since = Healthy, o.success.Finished
		// The end is by the pipeline's clock, and a wrong one must not put off the next success.
		endIsWrong := isAhead(since, now) || since.Before(o.success.Requested)
		if endIsWrong && !isAhead(o.success.Requested, now) {
			since = o.success.Requested
		}
	}
	due := e.SuccessDue(since)
	if !since.Equal(longAgo) {
		judged.Due = due
	}
	// A run may take longer than its schedule leaves between two ticks.
	awaited := e.MaxAge == 0 && o.active != nil && o.active.Requested.Before(due)
	switch {
	case o.unreadable != nil:
		judged.Health = Unknown
	case o.failing:
		judged.Health, judged.Output = Failing, o.failure.Cause()
	case !due.IsZero() && now.After(due) && !awaited:
		judged.Health = Overdue
	}
	return judged
}

func happened(at, now time.Time) bool { return !at.IsZero() && !isAhead(at, now) }

var longAgo = time.Unix(0, 0)

// created returns when an instance became ready. One whose record no longer says, or never did, is old.
func created(i lifecycle.Instance, now time.Time) time.Time {
	for _, op := range slices.Backward(i.Record.Operations) {
		switch {
		case op.Kind != record.Create:
		case op.Started.IsZero(), isAhead(op.Started, now):
			return longAgo
		case op.Finished.IsZero() || op.Finished.After(now):
			return op.Started
		default:
			return op.Finished
		}
	}
	return longAgo
}
