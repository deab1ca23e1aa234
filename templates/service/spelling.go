package service

import (
	"iter"
	"slices"

	"github.com/epoq-broker/epoq/templates/yamlfile"
)

// Numbers returns, as they were written, the numbers in the parts of the file that take any value, but for vars.
func (s *Service) Numbers() []yamlfile.Number { return s.file.Numbers() }

// Crons yields the file's cron expressions by their keys. One that is not set is empty.
func (s *Service) Crons() iter.Seq2[string, string] {
	return func(yield func(key, cron string) bool) {
		for n, e := range s.Extensions {
			if !yield(s.extensionKey(n)+".schedule", e.Schedule) {
				return
			}
		}
		if s.AutoUpgrade != nil {
			yield("auto_upgrade.window", s.AutoUpgrade.Window)
		}
	}
}

// VersionKey returns the key of the file from which a plan gets its version.
func (s *Service) VersionKey(plan *Plan) string {
	if plan.MaintenanceInfo == s.MaintenanceInfo {
		return "maintenance_info.version"
	}
	return planKey(slices.IndexFunc(s.Catalog.Plans, func(p Plan) bool { return p.ID == plan.ID })) + ".maintenance_info.version"
}
