package lifecycle

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// History returns the record's history, with what the pipeline has reported since. What runs is
// not what last succeeded: the director saves a manifest before post-deploy scripts and errands.
func (i Instance) History(now time.Time) record.History {
	rec := i.Record
	switch {
	case i.Superseded():
		return rec.History.With(i.Marked, record.Succeeded)
	case i.State(now) == Ready, i.hasLostItsSuccess():
		return rec.History.With(rec.Desired, record.Succeeded)
	case len(rec.History) == 0:
		return nil
	}
	h := rec.History.WithoutAttempts()
	for _, v := range i.withMarked(i.openAttempts()) {
		switch extent := i.Actual.ExtentOf(v.Epoq); {
		case v.Epoq == i.Actual.Deployed && v.Epoq != rec.Last().Epoq: // a success that came late
			h = h.With(v, record.Succeeded)
		case extent == completion.Applied:
			h = h.With(v, record.Applied)
		case extent == completion.Partial:
			h = h.With(v, record.Partial)
		}
	}
	return h
}

// withMarked adds to some attempts, in its place, the deploy that only the director's marker shows.
func (i Instance) withMarked(attempts []record.Values) []record.Values {
	if !i.NeedsMarked() || i.Marked.Epoq.IsZero() {
		return attempts
	}
	marked := i.Marked
	if succeeded := i.Record.History.Succeeded(); marked.Version == succeeded.Version {
		marked = atVersionOf(marked, succeeded)
	}
	later := slices.IndexFunc(attempts, func(v record.Values) bool { return v.Epoq.Supersedes(marked.Epoq) })
	return slices.Insert(attempts, max(later, 0), marked)
}

// Running returns the values that the director holds, or those asked for if nothing ever deployed.
func (i Instance) Running(now time.Time) record.Values {
	if i.Superseded() {
		return i.Marked
	}
	if len(i.Record.History) == 0 || i.State(now) == Ready {
		return i.Record.Desired
	}
	return i.History(now).Running()
}

// MayRun returns the later values, of deploys that have failed, that some machines may run with.
func (i Instance) MayRun(now time.Time) []record.Values {
	if i.State(now) == Ready {
		return nil
	}
	return i.History(now).Attempts()
}

// InForce returns all the values that some machine may run with, oldest first.
func (i Instance) InForce(now time.Time) []record.Values {
	return append([]record.Values{i.Running(now)}, i.MayRun(now)...)
}

// IsKnownGood reports whether its latest operation has succeeded, and nothing casts doubt on what it runs.
func (i Instance) IsKnownGood(now time.Time) bool {
	return i.State(now) == Ready && !i.EditFailed() && i.Rewind() == NotRewound && i.Actual.Unreadable == nil
}

// LowestVersion returns the lowest version that some machine may run.
func (i Instance) LowestVersion(now time.Time) string {
	return slices.MinFunc(i.InForce(now), record.Values.CompareVersion).Version
}

// upgradesFrom returns the values by which a deploy counts as an upgrade or not: those
// that run, or those of a failed rollback to a lower version, which the machines may have.
func (i Instance) upgradesFrom(to record.Values, now time.Time) record.Values {
	running := i.Running(now)
	if running.Version != to.Version {
		return running
	}
	for _, attempt := range i.MayRun(now) {
		if higher(to.Version, attempt.Version) {
			return attempt
		}
	}
	return running
}

// openAttempts returns the deploys of which the record does not know the end.
func (i Instance) openAttempts() []record.Values {
	rec := i.Record
	attempts, isDesired := rec.History.Attempts(), func(v record.Values) bool { return sameState(v, rec.Desired) }
	if isDesired(rec.History.Running()) || slices.ContainsFunc(attempts, isDesired) {
		return attempts
	}
	changedNothing := func(op record.Operation) bool {
		return op.Epoq == rec.Desired.Epoq && (op.Extent == completion.Unchanged || op.AwaitsBackup())
	}
	if slices.ContainsFunc(rec.Operations, changedNothing) {
		return attempts
	}
	return append(attempts, rec.Desired)
}

// sameState tells states apart by epoq, and those that COAB wrote by digest.
func sameState(a, b record.Values) bool { return a.Epoq == b.Epoq && a.COAB == b.COAB }

// NeedsMarked reports whether the director holds values that only their marker shows.
func (i Instance) NeedsMarked() bool {
	if i.Record == nil || i.Superseded() {
		return i.Record != nil
	}
	held, before := i.Actual.OnDirector(), i.Record.History.Running().Epoq
	if before.IsZero() || !held.Supersedes(before) || held == i.Record.Desired.Epoq {
		return false
	}
	return !slices.ContainsFunc(i.Record.History.Attempts(), func(v record.Values) bool { return v.Epoq == held })
}

// Start returns the values from which the next change goes on: the applied ones,
// with whatever of the attempts cannot be taken back. That is the version, a plan
// that a tenant could not leave, and the parameters that have rules.
func (i Instance) Start(svc *service.Service, now time.Time) record.Values {
	v, attempts := i.Running(now), i.MayRun(now)
	for _, attempt := range attempts {
		if sameState(attempt, i.Kept) {
			v.PlanID, v.Parameters, v.Given = attempt.PlanID, attempt.Parameters, attempt.Given
		}
	}
	for _, attempt := range attempts {
		if higher(attempt.Version, v.Version) {
			v = atVersionOf(v, attempt)
		}
		if !slices.Contains(svc.Targets(attempt.PlanID), svc.Plan(v.PlanID)) {
			v.PlanID = attempt.PlanID
		}
		v = keepRuled(v, attempt, svc)
	}
	return v
}

func atVersionOf(v, other record.Values) record.Values {
	v.Version, v.Frozen, v.Linked, v.Errands = other.Version, other.Frozen, other.Linked, other.Errands
	return v
}
