package checks

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
)

// The broker decides by git, and before the deploy. The functions in this file judge
// by the director's manifest, and stop what no request or operator has asked for.

// deployObstacle judges a deploy of next by the director's manifest, which is empty if there is none.
func (c *Checker) deployObstacle(i work.Instance, held, next []byte, allow record.Allowances) Failure {
	switch {
	case len(held) == 0 && !allow.Missing:
		return cmp.Or(missing(i, completion.Deploy), staleVariables(i, held, next, allow))
	case len(held) == 0:
		return staleVariables(i, held, next, allow)
	}
	marker := work.MarkerOf(held)
	f := cmp.Or(undoes(i, marker), stoppedByHold(i, marker, c.Source.Now()))
	if !f.Fails() && !allow.Drift {
		f = drifted(i, held, next)
	}
	return cmp.Or(f, staleVariables(i, held, next, allow))
}

// stoppedByHold stops an upgrade that an operator has held before it reached the director.
func stoppedByHold(i work.Instance, held record.Marker, now time.Time) Failure {
	hold, epoq := i.Record.HoldAt(now), i.Record.Desired.Epoq
	if hold == nil || hold.Stops != epoq || held.Epoq == epoq {
		return Failure{}
	}
	return Failure{Reason: "the service's operator has the instance " + hold.String() + "."}
}

// undoes stops a deploy that was decided without knowing that a later state than its
// start is applied. That state is reported with the failure, and the next request starts from it.
func undoes(i work.Instance, held record.Marker) Failure {
	rec := i.Record
	before, attempts := rec.History.Running(), rec.History.Attempts()
	if before.Epoq.IsZero() || !held.Epoq.Supersedes(before.Epoq) || held.Epoq == rec.Desired.Epoq {
		return Failure{}
	}
	// The broker has reckoned with an attempt, and has shown it to an operator who repairs.
	if n := slices.IndexFunc(attempts, func(v record.Values) bool { return v.Epoq == held.Epoq }); n >= 0 {
		repair := rec.Last().Origin == record.ByRollback || rec.Last().Origin == record.ByRedeploy
		if repair || !reverts(settingsOf(before), settingsOf(attempts[n]), settingsOf(rec.Desired)) {
			return Failure{}
		}
	}
	return Failure{
		Reason: "an earlier update has turned out to be applied, and this one would have undone it. Send it again.",
		Detail: fmt.Sprintf("The director has epoq %s, and this deploy started from %s. The next starts from what the director has.", held.Epoq, before.Epoq),
	}
}

func settingsOf(v record.Values) map[string]any {
	return map[string]any{"plan": v.PlanID, "version": v.Version, "parameters": v.Parameters}
}

// reverts reports whether next has anything as it was before, that applied has changed.
func reverts(before, applied, next any) bool {
	was, _ := before.(map[string]any)
	is, isObject := applied.(map[string]any)
	will, _ := next.(map[string]any)
	if !isObject {
		return !reflect.DeepEqual(before, applied) && reflect.DeepEqual(before, next)
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	return slices.ContainsFunc(keys, func(key string) bool { return reverts(was[key], is[key], will[key]) })
}
