package assess

import (
	"fmt"
	"strings"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// An Obstruction is what a look at the director has found in the way of a deploy or a delete.
type Obstruction struct {
	Obstacle completion.Obstacle
	// Detail has the facts, and what can be done by hand.
	Detail string
	// LosesData says that a deploy over it would be destructive as well.
	LosesData bool
	// Missing says that the other director lacks the deployment as well.
	Missing bool
}

// waysPast has the obstacles that an operator may let a deploy pass. The others must be removed by hand.
var waysPast = map[completion.Obstacle]struct {
	purpose string
	allow   record.Allowances
}{
	completion.OtherDirector:     {"If the director was rebuilt", record.Allowances{OtherDirector: true}},
	completion.MissingDeployment: {"To build it anew with empty disks, on which its data must be restored", record.Allowances{Missing: true}},
	completion.Drift:             {"To deploy over that", record.Allowances{Drift: true}},
	completion.DestructiveChange: {"To deploy it anyway", record.Allowances{Destructive: true}},
	completion.StaleVariable:     {"To deploy it with the values that CredHub has", record.Allowances{Destructive: true}},
}

// Obstructed returns the condition of an instance that has met an obstruction. If
// an operation is under way, the advice is for when that has been reported as failed.
func (a Assessment) Obstructed(o Obstruction) Condition {
	if a.Latest.State == completion.InProgress {
		a.seen.Actual.Report = completion.Report{Epoq: a.last().Epoq, State: completion.Failed, Extent: completion.Unchanged}
		a = Assess(a.seen, a.now)
	}
	return Condition{Kind(o.Obstacle), o.Detail, a.wayPast(o)}
}

// obstructed reports whether the pipeline has stopped the latest operation before its task.
func (a Assessment) obstructed() bool {
	return a.report().Obstacle != "" && a.report().Says(a.last().Epoq, completion.Failed)
}

// pastObstacle is the advice for an instance that is obstructed.
func (a Assessment) pastObstacle() Advice {
	report := a.report()
	advice := a.wayPast(Obstruction{Obstacle: report.Obstacle, LosesData: report.LosesData})
	advice.ByHand = sentences(a.seen.Record.Redact(strings.Join(strings.Fields(report.Detail), " ")), advice.ByHand)
	return advice
}

func (a Assessment) wayPast(o Obstruction) Advice {
	way, passable := waysPast[o.Obstacle]
	switch {
	case a.last().Kind == record.Delete && o.Obstacle == completion.OtherDirector:
		return Advice{Remedies: []Remedy{{Command: ReportDeleted, InstanceID: a.id(), Epoq: a.last().Epoq, Purpose: "If the director is right, and you have made sure that the deployment is gone"}}}
	case a.Phase == lifecycle.DeleteFailed:
		return advise("Then have the instance deleted again.")
	case a.Phase == lifecycle.CreateFailed:
		return advise("Then have the tenant delete the instance and create it again.")
	case a.Phase == lifecycle.Deleted, a.Phase == lifecycle.Ready && !passable:
		return Advice{}
	case !passable:
		way.purpose = "Then, to try the update again"
	}
	if o.Missing {
		way.purpose, way.allow.Missing = way.purpose+", and you want the instance built anew with empty disks", true
	}
	way.allow.Destructive = way.allow.Destructive || o.LosesData
	if a.Phase == lifecycle.UpdateFailed { // or it would stop at the obstacle that the last try was let past
		way.allow = way.allow.With(a.last().Allow)
	}
	advice := a.offerOr(Redeploy, way.purpose, "It cannot be deployed as it is")
	for n := range advice.Remedies {
		advice.Remedies[n].Allow = way.allow.With(advice.Remedies[n].Allow)
	}
	if a.seen.BackupFailed(a.now) { // or it may stop there again
		advice.ByHand = sentences(advice.ByHand, fmt.Sprintf("The last try ended at the backup that comes first, and `epoq show %s` has that run.", a.id()))
		advice.Remedies = append(advice.Remedies, skippingBackup(advice.Remedies)...)
	}
	if o.Obstacle == completion.Drift {
		advice.Further = a.keepDrift()
	}
	if way.allow.Missing && a.seen.Service != nil && a.seen.Service.Backups != nil {
		advice.Further = fmt.Sprintf("Then choose a backup from before the loss with `epoq backup list %s`, and restore it.", a.id())
	}
	return advice
}
