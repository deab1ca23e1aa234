package cloudfoundry

import (
	"time"

	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
	"github.com/epoq-broker/epoq/broker/lifecycle"
)

// Cloud Controller takes an instance's version only from an upgrade that it has asked the
// broker for. So Epoq has it ask for the version that the instance runs already. That
// request is a notice: the broker confirms or refuses it, and never acts on it.

// Platforms are those that are kept in step, by name.
type Platforms map[string]Platform

// IsNotice reports whether a platform's PATCH is one that Epoq itself has caused.
func (all Platforms) IsNotice(platform string, req lifecycle.Request) bool {
	p, known := all[platform]
	if !known || req.User != p.Client.ID() {
		return false
	}
	return req.Version != "" && req.PlanID == req.PreviousPlanID && len(req.Parameters) == 0
}

// noticeRefused is in the refusal of a notice, and so in the last operation that it leaves.
const noticeRefused = "This request is from the broker's own UAA client, which only reports upgrades that have happened."

// Confirm answers a notice for an instance that runs a version. It may have been rolled back since.
func Confirm(notice lifecycle.Request, runs string) error {
	if notice.Version == runs {
		return nil
	}
	return lifecycle.Refuse(lifecycle.NotPossible, "The instance has %s, and nothing was changed. %s Upgrade it as another user.", versionName(runs), noticeRefused)
}

// A release is a version on a plan, by the plan's id.
type release struct{ plan, version string }

// settled returns what an instance runs, if its last operation has succeeded and nothing casts doubt on that.
func settled(i lifecycle.Instance, now time.Time) (_ release, ok bool) {
	if !i.IsKnownGood(now) {
		return release{}, false
	}
	current := i.Running(now)
	return release{current.PlanID, current.Version}, true
}

// needsNotice reports whether Cloud Controller offers an instance an upgrade to what it runs.
func (r registration) needsNotice(known cloudcontroller.Instance, runs release) bool {
	if known.Failed("create") {
		return false
	}
	plan := r.plans[known.PlanGUID()]
	onOffer := plan.Available && runs == release{plan.Catalog.ID, plan.MaintenanceInfo.Version}
	return onOffer && runs.version != "" && known.MaintenanceInfo.Version != runs.version
}
