package assess

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// This file has what decides whether an instance needs an upgrade, and can have one.

// Proven is Running, but with the lowest version that may be in force or has last
// succeeded: an upgrade that is applied and has failed its errands is not done.
func (a Assessment) Proven() record.Values {
	rec := a.seen.Record
	if a.Phase == lifecycle.Ready || len(rec.History) == 0 {
		return rec.Desired
	}
	if a.seen.Superseded() { // a fleet is listed without its markers' values
		return rec.History.Succeeded()
	}
	v := a.Running
	v.Version = slices.MinFunc(append(a.seen.InForce(a.now), a.seen.History(a.now).Succeeded()), record.Values.CompareVersion).Version
	return v
}

// versionReached is the version that a rollout would go by, or after a rewind the marker's.
func (a Assessment) versionReached() string {
	if a.seen.Superseded() {
		return a.Running.Version
	}
	return a.Proven().Version
}

// Versions returns the lowest and the highest version that some machine may run.
func (a Assessment) Versions() (lowest, highest string) {
	return a.seen.LowestVersion(a.now), slices.MaxFunc(a.seen.InForce(a.now), record.Values.CompareVersion).Version
}

// Gone reports whether the instance is deleted, or was never made.
func (a Assessment) Gone() bool {
	return a.Phase == lifecycle.Deleted || a.Phase == lifecycle.CreateFailed
}

// GoneBefore reports whether it is known to have been gone before some time.
func (a Assessment) GoneBefore(t time.Time) bool {
	if !a.Gone() {
		return false
	}
	last, report := a.last(), a.report()
	if a.Phase == lifecycle.Deleted {
		return !last.Finished.IsZero() && last.Finished.Before(t)
	}
	if report.Says(last.Epoq, completion.Failed) && !report.At.IsZero() {
		return report.At.Before(t)
	}
	return last.Deadline.Before(t) // it cannot have failed later
}
