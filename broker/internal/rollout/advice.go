package rollout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/fleet"
	"github.com/epoq-broker/epoq/templates/record"
)

// adviceOn says what an operator can do about a rollout that does not go on, with commands between backquotes.
// Whether the version is at fault only they can tell, so no advice takes it to another instance on that chance.
func adviceOn(v fleet.View, p *progress) string {
	resume := "epoq rollout resume --service " + p.Service
	switch {
	case p.State == record.RolloutPaused:
		return fmt.Sprintf("To go on, run `%s`.", resume)
	case p.State != record.RolloutStopped:
		return ""
	case len(p.Failed)+len(p.FailedCanaries) == 0:
		return fmt.Sprintf("To take the canaries from any organization, run `%s`.", resume)
	}
	ids := slices.Clone(p.FailedCanaries)
	for _, step := range p.Failed {
		ids = append(ids, step.InstanceID)
	}
	texts := []string{fmt.Sprintf("Find the cause with `epoq show %s`.", ids[0])}
	if !p.Redeploy {
		texts = append(texts, fmt.Sprintf("If it is in the model, do not resume: fix the model, raise its version, and run `epoq rollout start --service %s`.", p.Service))
		texts = append(texts, offerRollback(v, p, ids[0])...)
	}
	hasFailedCanary := len(p.FailedCanaries) > 0 || slices.ContainsFunc(p.Failed, func(step record.RolloutStep) bool { return step.Canary })
	switch {
	case strings.Contains(p.Reason, cannotRetry):
		texts = append(texts, fmt.Sprintf("Only if the cause was that instance's alone, run `%s --skip-failed`, which takes another as the canary.", resume))
	case hasFailedCanary:
		texts = append(texts, fmt.Sprintf("If it lay elsewhere and is fixed, run `%s`, which tries the canary again, and touches no other instance until that has passed.", resume))
	default:
		texts = append(texts, fmt.Sprintf("If it lay elsewhere and is fixed, run `%[1]s`, which tries the failed again. If it is theirs alone, `%[1]s --skip-failed` leaves them behind.", resume))
	}
	return strings.Join(texts, " ")
}

// offerRollback offers that for an instance which the rollout has changed, unless it would be refused.
func offerRollback(v fleet.View, p *progress, id string) (texts []string) {
	i, err := v.InstanceWithValues(id)
	if err != nil || i.Record == nil || i.Record.Last().Rollout != p.ID.String() {
		return nil
	}
	account := assess.Assess(assess.Observed{Instance: i, Service: v.ServiceOf(i.Record)}, v.Now)
	for _, remedy := range account.Offer(assess.Rollback, "To return "+id+" to the version that it had meanwhile") {
		texts = append(texts, remedy.String())
	}
	return texts
}
