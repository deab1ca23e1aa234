package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/templates/record"
)

// ToldPlan returns the plan that the platform most likely believes. It has not heard of a
// failed change that is applied, of a success that came late, or of a rollback.
func (i Instance) ToldPlan(now time.Time) string {
	if i.Superseded() {
		return i.Marked.PlanID
	}
	if asked := i.planJustReached(now); asked != "" && !i.finishedLate(now) {
		return asked
	}
	return i.toldOnRecord()
}

// OtherToldPlans returns the plans that the platform may believe in place of ToldPlan, since git
// does not show what it was last told. They stand until it says which it has, or is given another.
func (i Instance) OtherToldPlans(now time.Time) []string {
	others, reached := slices.Clone(i.Record.OtherToldPlanIDs), i.planJustReached(now)
	if i.Loss != nil {
		others = append(others, i.Loss.PlanIDs...)
	}
	switch {
	case i.Superseded(): // the marker does not say how its request was answered, nor who made it
		others = append(others, i.toldOnRecord(), i.planAwaitingOutcome())
	case i.Loss != nil:
		others = append(others, i.plansOfLostAnswers(now)...)
	case reached == "":
	case !i.finishedLate(now):
		return nil
	case !i.Record.Last().ToldFailed: // a poll may have seen the success before it went on record
		others = append(others, reached)
	}
	told := i.ToldPlan(now)
	others = slices.DeleteFunc(others, func(id string) bool { return id == "" || id == told })
	slices.Sort(others)
	return slices.Compact(others)
}

// plansOfLostAnswers returns the plans that a platform may have been left with by answers that a restore has taken.
func (i Instance) plansOfLostAnswers(now time.Time) []string {
	plans := []string{i.toldOnRecord(), i.planAwaitingOutcome(), i.Running(now).PlanID}
	if i.Record.Last().PlanID != "" { // it may have been called failed, though a success is on record by now
		plans = append(plans, i.History(now).Previous().PlanID)
	}
	return plans
}

func (i Instance) toldOnRecord() string {
	rec := i.Record
	return cmp.Or(rec.ToldPlanID, rec.History.Succeeded().PlanID, rec.Desired.PlanID)
}

// planAwaitingOutcome returns the plan that the platform has named in the latest operation, if no outcome is on record.
func (i Instance) planAwaitingOutcome() string {
	rec, last := i.Record, i.Record.Last()
	if last.Outcome != "" {
		return ""
	}
	if rec.ToldPlanID == "" && last.Origin == record.ByPlatform { // format 1 has neither
		return rec.Desired.PlanID
	}
	return last.PlanID
}

// planJustReached is planAwaitingOutcome, if that operation has succeeded.
func (i Instance) planJustReached(now time.Time) string {
	if asked := i.planAwaitingOutcome(); asked != "" && i.State(now) == Ready {
		return asked
	}
	return ""
}

// putToldPlan notes a plan that the platform is known to have. "" changes nothing.
func putToldPlan(rec *record.Record, id string) {
	if id != "" {
		rec.ToldPlanID, rec.OtherToldPlanIDs = id, nil
	}
}
