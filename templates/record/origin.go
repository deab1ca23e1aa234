package record

import (
	"cmp"
	"slices"
)

// An Origin says who began an operation.
type Origin string

// The origins. All but the first three are an operator's commands.
const (
	ByPlatform  Origin = ""
	ByDashboard Origin = "dashboard"
	ByRollout   Origin = "rollout"
	ByUpgrade   Origin = "upgrade"
	ByRedeploy  Origin = "redeploy"
	ByRollback  Origin = "rollback"
	ByDelete    Origin = "delete"
	ByUndelete  Origin = "undelete"
	ByAdoption  Origin = "adopt"
	ByDrill     Origin = "drill"
)

func (o Origin) String() string { return cmp.Or(string(o), "platform") }

func (o Origin) known() bool {
	return slices.Contains([]Origin{ByPlatform, ByDashboard, ByRollout, ByUpgrade, ByRedeploy, ByRollback, ByDelete, ByAdoption, ByUndelete, ByDrill}, o)
}
