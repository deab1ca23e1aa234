// Package rollout moves a fleet to a version. A progress decides who goes next and when
// to stop, as a pure function of the rollout's record, the instances and the time, so
// any replica that sees the same commit decides the same. Controller commits that.
package rollout

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A standing is what an instance is to a rollout.
type standing int

const (
	outside    standing = iota // not its concern
	reached                    // has what the rollout is for, by whatever means
	gone                       // deleted, or never made, before its turn
	rolledBack                 // by an operator, since the rollout started
	held                       // at a version below the target
	waiting
)

// accountOf assesses an instance without its service: a rollout keeps its target when the catalog moves on.
func accountOf(i *lifecycle.Instance, now time.Time) assess.Assessment {
	return assess.Assess(assess.Observed{Instance: *i}, now)
}

// covers reports whether an instance is within a rollout's service and scope.
func covers(r *record.Rollout, a assess.Assessment) bool {
	rec, scope := a.Instance().Record, r.Scope
	if rec.Service != r.Service || rec.Hosted() || !scope.Instances.Has(rec.InstanceID) {
		return false
	}
	if scope.Director != "" && scope.Director != rec.DirectorName() {
		return false
	}
	onPlan := scope.PlanID == "" || scope.PlanID == a.Proven().PlanID
	inSpace := scope.Space == "" || scope.Space == rec.Space || rec.Context["space_name"] == scope.Space
	return onPlan && inSpace && inOrganization(rec, scope.Organization)
}

func inOrganization(rec *record.Record, organization string) bool {
	return organization == "" || organization == rec.Organization || rec.Context["organization_name"] == organization
}

func standingOf(r *record.Rollout, a assess.Assessment) standing {
	if !covers(r, a) || a.GoneBefore(r.Started) {
		return outside
	}
	if r.Redeploy {
		return redeployStanding(r, a)
	}
	rec, proven := a.Instance().Record, a.Proven()
	switch _, targeted := r.Target.Versions[proven.PlanID]; {
	case !targeted:
		return outside
	case wasRolledBack(r, rec) && r.Target.Above(rec.Desired):
		return rolledBack
	case !r.Target.Above(proven):
		return reached
	case a.Gone():
		return gone
	case a.Hold == nil:
		return waiting
	}
	if lowest, _ := a.Versions(); r.Target.Above(record.Values{PlanID: a.Running.PlanID, Version: lowest}) {
		return held
	}
	return waiting // every machine has the version, so another try breaks no hold
}

func redeployStanding(r *record.Rollout, a assess.Assessment) standing {
	switch {
	case deployedSince(r, a):
		return reached
	case a.Gone():
		return gone
	case a.Hold == nil, a.Phase != lifecycle.UpdateFailed:
		return waiting
	}
	// After an upgrade or a rollback that may be partly applied, a redeploy raises the version on some machines.
	if lowest, highest := a.Versions(); lowest != highest {
		return held
	}
	return waiting
}

// since returns the operations that began after the rollout. Its own step is
// known by its id, whatever the clocks of two machines say.
func since(r *record.Rollout, rec *record.Record) []record.Operation {
	for n := range rec.Operations {
		if op := &rec.Operations[n]; !op.Started.Before(r.Started) || op.Origin == record.ByRollout && op.Rollout == r.ID.String() {
			return rec.Operations[n:]
		}
	}
	return nil
}

func deployedSince(r *record.Rollout, a assess.Assessment) bool {
	rec, ready := a.Instance().Record, a.Phase == lifecycle.Ready
	operations := since(r, rec)
	if slices.ContainsFunc(operations, func(op record.Operation) bool { return op.Kind == record.Create }) {
		return true
	}
	if id := r.ID.String(); r.Recreate { // no other deploy replaces the machines
		return rec.Recreated == id || ready && rec.Last().Recreate == id
	}
	if ready {
		return len(operations) > 0
	}
	return slices.ContainsFunc(operations, func(op record.Operation) bool { return op.Kind == record.Update && op.Outcome == completion.Succeeded })
}

func wasRolledBack(r *record.Rollout, rec *record.Record) bool {
	return slices.ContainsFunc(since(r, rec), func(op record.Operation) bool { return op.Origin == record.ByRollback })
}

// outcome judges a step that is in flight. i is nil if the fleet lacks the instance.
func (p *progress) outcome(step record.RolloutStep, i *lifecycle.Instance, now time.Time) completion.Status {
	if i == nil {
		return completion.Status{State: completion.Failed, Description: "Its record is gone, or cannot be read."}
	}
	token := lifecycle.Token{Kind: record.Update, Epoq: step.Epoq}
	if verdict := i.Poll(token, now); verdict.Token == token {
		return verdict.Status
	}
	// The record has had too many operations since to remember this one.
	if standingOf(&p.Rollout, accountOf(i, now)) == reached {
		return completion.Status{State: completion.Succeeded}
	}
	return completion.Status{State: completion.Failed, Description: "Its record no longer shows how the upgrade ended."}
}
