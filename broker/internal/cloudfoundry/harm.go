package cloudfoundry

import (
	"context"
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/broker/internal/cloudcontroller"
)

// A notice is an update to Cloud Controller, so it replaces the last operation that the tenant sees,
// and it fails like any other if the instance cannot be saved. None is sent that would mislead a tenant.

// A noticeGuard judges the notices of one round. It reads each space's quotas once.
type noticeGuard struct {
	client *cloudcontroller.Client
	// ownFailures are the last operations, by instance, that are known to be failed notices.
	ownFailures map[string]cloudcontroller.LastOperation
	quotas      map[string]quotaReading // by space
}

type quotaReading struct {
	quotas []cloudcontroller.Quota
	err    error
}

func (p Platform) newNoticeGuard(ownFailures map[string]cloudcontroller.LastOperation) noticeGuard {
	return noticeGuard{p.Client, ownFailures, map[string]quotaReading{}}
}

// harm says why no notice may be sent for an instance and what to do about it, or is empty.
func (g noticeGuard) harm(ctx context.Context, known cloudcontroller.Instance, plan cloudcontroller.Plan) (string, error) {
	reading, read := g.quotas[known.SpaceGUID()]
	if !read {
		reading.quotas, reading.err = g.client.Quotas(ctx, known.SpaceGUID())
		g.quotas[known.SpaceGUID()] = reading
	}
	if reading.err != nil {
		return "", fmt.Errorf("reading the quotas of its space: %w", reading.err)
	}
	for _, q := range reading.quotas {
		const refuses = "Cloud Controller saves no change to it, because"
		if q.Exceeded() {
			return fmt.Sprintf("%s the %s %q has %d service instances and a quota of %d. Raise the quota, or have some deleted.", refuses, q.Kind, q.Holder, q.Used, *q.Limit), nil
		}
		if !q.PaidPlans && !plan.Free {
			return fmt.Sprintf("%s the quota of the %s %q allows no paid plans. Allow them in that quota.", refuses, q.Kind, q.Holder), nil
		}
	}
	if known.Failed("update") && !g.isOwnFailure(known) {
		return "Its last update failed there, and telling it of the upgrade would hide that. Have its tenant repeat the update, or run `cf upgrade-service NAME`, which deploys nothing.", nil
	}
	return "", nil
}

func (g noticeGuard) isOwnFailure(known cloudcontroller.Instance) bool {
	return known.LastOperation == g.ownFailures[known.GUID] || strings.Contains(known.LastOperation.Description, noticeRefused)
}
