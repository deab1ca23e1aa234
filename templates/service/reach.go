package service

import (
	"slices"

	"github.com/epoq-broker/epoq/templates/record"
)

// Misses reports whether a plan's version differs from another that is in use, and is not higher, so that no
// upgrade leads to it. An instance that has come from a plan with a higher version is not missed.
func (s *Service) Misses(plan *Plan, version string) bool {
	if version == plan.Version() || version == "" {
		return false
	}
	order := record.CompareVersions(version, plan.Version())
	if order < 0 {
		return false
	}
	return !slices.ContainsFunc(s.Catalog.Plans, func(other Plan) bool {
		return other.Version() == version || order > 0 && record.CompareVersions(other.Version(), version) > 0
	})
}
