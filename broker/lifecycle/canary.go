package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// MayRefuseVersions reports whether RefusedVersions could find any. It needs no list of the fleet.
func MayRefuseVersions(r record.Rollout) bool {
	isCanary := func(step record.RolloutStep) bool { return step.Canary }
	return len(r.FailedVersions) > 0 || slices.ContainsFunc(r.Failed, isCanary) || slices.ContainsFunc(r.InFlight, isCanary)
}

// RefusedVersions returns the versions that tenants may not upgrade to, by a service's latest rollout: those whose
// canary failed, and to which no instance has been upgraded. A create proves nothing, since it has no data to carry over.
func RefusedVersions(r record.Rollout, fleet []Instance, now time.Time) []string {
	versions := slices.Clone(r.FailedVersions)
	for n, step := range slices.Concat(r.Failed, r.InFlight) {
		if !step.Canary {
			continue
		}
		at := slices.IndexFunc(fleet, func(i Instance) bool { return i.Record.InstanceID == step.InstanceID })
		switch {
		case at < 0: // neither its plan nor its outcome can be told
			versions = slices.AppendSeq(versions, maps.Values(r.Target.Versions))
		case n < len(r.Failed), fleet[at].stepHasFailed(step, now): // the rollout may not have noted it yet
			versions = append(versions, r.Target.Versions[fleet[at].Record.Desired.PlanID])
		}
	}
	slices.Sort(versions)
	return slices.DeleteFunc(slices.Compact(versions), func(version string) bool {
		return version == "" || slices.ContainsFunc(fleet, func(i Instance) bool {
			return i.Record.Service == r.Service && i.wasUpgradedTo(version, now) && !i.fellIllIn(r)
		})
	})
}

// fellIllIn reports whether an instance's latest deploy left it unhealthy as a canary. That deploy proves nothing.
func (i Instance) fellIllIn(r record.Rollout) bool {
	return slices.ContainsFunc(slices.Concat(r.Failed, r.FailedBefore), func(step record.RolloutStep) bool {
		return step.Unhealthy && step.InstanceID == i.Record.InstanceID && step.Epoq == i.Record.Desired.Epoq
	})
}

func (i Instance) stepHasFailed(step record.RolloutStep, now time.Time) bool {
	token := Token{Kind: record.Update, Epoq: step.Epoq}
	verdict := i.Poll(token, now)
	return verdict.Token == token && verdict.State == completion.Failed
}

// wasUpgradedTo reports whether an instance has come to a version with success, and has not been taken off it.
func (i Instance) wasUpgradedTo(version string, now time.Time) bool {
	if i.Record.Desired.Version != version {
		return false
	}
	h := i.History(now)
	_, upgraded := h.BeforeUpgrade()
	return upgraded && h.Succeeded().Version == version
}

// refuseFailedVersion judges a tenant's move from start to next. A version that
// start has already, as after a failed upgrade that is partly applied, is no move.
func refuseFailedVersion(facts Facts, start, next record.Values) error {
	if facts.RefusedVersions == nil || !higher(next.Version, start.Version) {
		return nil
	}
	refused, err := facts.RefusedVersions()
	if err != nil {
		return err
	}
	if !slices.Contains(refused, next.Version) {
		return nil
	}
	asked := "The request"
	if next.PlanID != start.PlanID {
		asked = "The change of plan"
	}
	return Refuse(NotPossible, "%s would upgrade the instance to version %s, which failed when the service's operator tried it and could break the instance. "+
		"Nothing was changed, and you can still change its parameters. Try again when the operator has fixed the version, or ask them to upgrade the instance.", asked, next.Version)
}
