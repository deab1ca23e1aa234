package assess

import (
	"fmt"
	"slices"
)

// planOfPlatform finds a platform that believes in another plan, as after a late success or a rollback.
func (a Assessment) planOfPlatform() Condition {
	if !a.serves() || a.seen.Superseded() || a.Running.PlanID == "" {
		return Condition{}
	}
	believed, isSure := a.seen.ToldPlan(a.now), len(a.seen.OtherToldPlans(a.now)) == 0
	if isSure && believed == a.Running.PlanID {
		return Condition{}
	}
	detail := fmt.Sprintf("It runs on the plan %s, and the platform may still have it on another.", a.PlanName())
	tell := fmt.Sprintf("Have its tenant run `cf update-service NAME -p %s`.", a.PlanName())
	if !isSure { // a rollback would leave the same doubt
		return Condition{Platform, detail, advise(tell + " If the platform has that plan already, any update lets Epoq know.")}
	}
	back := slices.DeleteFunc(a.Offer(Rollback, "To go back instead"), func(r Remedy) bool { return r.To.PlanID != believed })
	return Condition{Platform, detail, advise(tell, back)}
}

// PlanName returns the name of the plan that it runs on, or the id of one that the catalog lacks.
func (a Assessment) PlanName() string {
	return a.seen.Service.PlanName(a.Running.PlanID)
}

// owner finds an instance that no login can reach, or that only the first platform can.
func (a Assessment) owner() Condition {
	platforms, owner := a.seen.Platforms, a.seen.Record.Owner
	if len(platforms) == 0 || !a.seen.Record.Deletion.Gone.IsZero() || slices.Contains(platforms, owner) {
		return Condition{}
	}
	if owner != "" {
		return Condition{
			Platform, fmt.Sprintf("It belongs to the platform %s, and no login under auth.platform has that name, so every request for it fails.", owner),
			byHandf("Give its platform's login that name, or run `epoq owner %s --platform NAME --force`.", a.id()),
		}
	}
	if !slices.ContainsFunc(platforms, func(name string) bool { return name != platforms[0] }) {
		return Condition{}
	}
	return Condition{
		Platform, fmt.Sprintf("It has no owner, so only the platform %s can use it.", platforms[0]),
		byHandf("Run `epoq owner %s --platform NAME`, or with `--all` for every such instance.", a.id()),
	}
}

func (a Assessment) retiredPlan() Condition {
	if !a.Retired {
		return Condition{}
	}
	return Condition{Kind: RetiredPlan, Advice: a.leaveRetiredPlan()}
}

func (a Assessment) leaveRetiredPlan() Advice {
	text := "Its plan has left the catalog, so no upgrade reaches it. Have its tenant run `cf update-service NAME -p PLAN`, or offer the plan again."
	if a.Hold != nil {
		text += fmt.Sprintf(" A plan with a higher version needs `epoq unhold %s` first.", a.id())
	}
	return advise(text)
}
