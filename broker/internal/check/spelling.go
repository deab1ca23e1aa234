package check

import (
	"time"

	"github.com/epoq-broker/epoq/operators/manifests"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// spelling names the values of the service file that may not mean what their author thinks.
func (c serviceCheck) spelling(now time.Time) {
	for _, number := range c.svc.Numbers() {
		if problem := manifests.MisreadNumber(number.Key, number.Text); problem != "" {
			note(&c.Warnings, c.svc.Errorf(number.Key, "%s", problem))
		}
	}
	for key, cron := range c.svc.Crons() {
		if err := record.CheckCronDays(cron, now); err != nil {
			note(&c.Warnings, c.svc.Errorf(key, "%w", err))
		}
	}
}

// newVersion names a version that has not been used yet, and is not higher than one that has.
func (c serviceCheck) newVersion(plan *service.Plan) {
	offered := c.svc.AtVersion(record.Values{}, plan.Version())
	if offered.Frozen == "" || c.reader.IsFrozen(c.templates, offered.Frozen) {
		return
	}
	used, err := c.reader.FrozenVersions(c.templates, c.svc)
	if err != nil {
		note(&c.Errors, err)
	}
	for _, version := range used {
		if c.svc.Misses(plan, version) {
			note(&c.Warnings, c.svc.Errorf(c.svc.VersionKey(plan), "%q is not higher than %s, which has been used, so no instance of that version is upgraded to it; raise one of its three numbers", plan.Version(), version))
			return
		}
	}
}
