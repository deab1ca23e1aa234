// Package rollout moves a fleet to a version. Progress decides who goes next and when
// to stop, as a pure function of the rollout's record, the instances and the time, so
// any replica that sees the same commit decides the same. Controller commits that.
package rollout

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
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

// Covers reports whether an instance is within a rollout's service and scope.
func Covers(r *record.Rollout, i *lifecycle.Instance, now time.Time) bool {
	return covers(r, i.Record, running(i, i.State(now), now))
}

func covers(r *record.Rollout, rec *record.Record, v *record.Values) bool {
	return rec.Service == r.Service && lifecycle.Deploys(rec) && r.Scope.Instances.Has(rec.InstanceID) &&
		(r.Scope.PlanID == "" || r.Scope.PlanID == v.PlanID) &&
		inOrganization(rec, r.Scope.Organization) &&
		(r.Scope.Space == "" || r.Scope.Space == rec.Space || rec.Context["space_name"] == r.Scope.Space)
}

func inOrganization(rec *record.Record, organization string) bool {
	return organization == "" || organization == rec.Organization || rec.Context["organization_name"] == organization
}

// running returns the applied values, but with the lowest version that may be in force or
// has last succeeded: an upgrade that is applied and has failed its errands is not done.
func running(i *lifecycle.Instance, state lifecycle.State, now time.Time) *record.Values {
	if state == lifecycle.Ready || len(i.Record.History) == 0 {
		return &i.Record.Desired
	}
	if i.Superseded() { // a fleet is listed without its markers' values
		return new(i.Record.History.Succeeded())
	}
	v := i.Running(now)
	v.Version = slices.MinFunc(append(i.InForce(now), i.History(now).Succeeded()), record.Values.CompareVersion).Version
	return &v
}

// outdated remembers its answers, since a fleet has few versions and parsing them is most of a look at it.
func (p *Progress) outdated(v *record.Values) bool {
	key := [2]string{v.PlanID, v.Version}
	below, known := p.below[key]
	if !known {
		below = p.Target.Above(*v)
		p.below[key] = below
	}
	return below
}

func (p *Progress) judge(i *lifecycle.Instance, now time.Time) standing {
	r := &p.Rollout
	if i.Record.Service != r.Service {
		return outside
	}
	state := i.State(now)
	v := running(i, state, now)
	_, targeted := r.Target.Versions[v.PlanID]
	arrived := r.Redeploy && deployedSince(r, i, state) || targeted && !p.outdated(v)
	switch last := &i.Record.Operations[len(i.Record.Operations)-1]; {
	case !covers(r, i.Record, v), !r.Redeploy && !targeted:
		return outside
	case state == lifecycle.Deleted && !last.Finished.IsZero() && last.Finished.Before(r.Started),
		state == lifecycle.CreateFailed && failedAt(i).Before(r.Started):
		return outside
	case !r.Redeploy && (state != lifecycle.Ready || !arrived) && p.outdated(&i.Record.Desired) && wasRolledBack(r, i.Record):
		return rolledBack
	case arrived:
		return reached
	case state == lifecycle.Deleted, state == lifecycle.CreateFailed:
		return gone
	case i.Record.HoldAt(now) != nil && p.wouldUpgrade(i, now):
		return held
	}
	return waiting
}

// wouldUpgrade reports whether a step would raise the version on any machine. A redeploy
// does after an upgrade or a rollback that may be partly applied.
func (p *Progress) wouldUpgrade(i *lifecycle.Instance, now time.Time) bool {
	lowest := record.Values{PlanID: i.Running(now).PlanID, Version: i.LowestVersion(now)}
	return p.outdated(&lowest) || p.Redeploy && i.State(now) == lifecycle.UpdateFailed &&
		slices.ContainsFunc(i.InForce(now), func(v record.Values) bool { return v.Version != lowest.Version })
}

// failedAt returns when an instance's last operation failed, or else the latest that it can have.
func failedAt(i *lifecycle.Instance) time.Time {
	last, report := i.Record.Last(), i.Actual.Report
	if report.Says(last.Epoq, completion.Failed) && !report.At.IsZero() {
		return report.At
	}
	return last.Deadline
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

func deployedSince(r *record.Rollout, i *lifecycle.Instance, state lifecycle.State) bool {
	operations := since(r, i.Record)
	if id := r.ID.String(); r.Recreate { // no other deploy replaces the machines
		return i.Record.Recreated == id || state == lifecycle.Ready && i.Record.Last().Recreate == id ||
			slices.ContainsFunc(operations, func(op record.Operation) bool { return op.Kind == record.Create })
	}
	return len(operations) > 0 && state == lifecycle.Ready || slices.ContainsFunc(operations, func(op record.Operation) bool {
		return op.Kind == record.Create || op.Kind == record.Update && op.Outcome == completion.Succeeded
	})
}

func wasRolledBack(r *record.Rollout, rec *record.Record) bool {
	return slices.ContainsFunc(since(r, rec), func(op record.Operation) bool { return op.Origin == record.ByRollback })
}

// outcome judges a step that is in flight. i is nil if the fleet lacks the instance.
func (p *Progress) outcome(step record.RolloutStep, i *lifecycle.Instance, now time.Time) completion.Status {
	if i == nil {
		return completion.Status{State: completion.Failed, Description: "Its record is gone, or cannot be read."}
	}
	token := lifecycle.Token{Kind: record.Update, Epoq: step.Epoq}
	if verdict := i.Poll(token, now); verdict.Token == token {
		return verdict.Status
	}
	// The record has had too many operations since to remember this one.
	if p.judge(i, now) == reached {
		return completion.Status{State: completion.Succeeded}
	}
	return completion.Status{State: completion.Failed, Description: "Its record no longer shows how the upgrade ended."}
}

// rank orders the instances that wait. One that a rollout broke is mended
// first. One that its tenant broke would prove little, and so goes last.
func rank(i *lifecycle.Instance, state lifecycle.State) int {
	switch {
	case state != lifecycle.UpdateFailed:
		return 1
	case i.Record.Last().Origin == record.ByRollout:
		return 0
	}
	return 2
}
