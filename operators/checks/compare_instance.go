package checks

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/work"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/repos"
)

// compare returns the conditions of one instance that only the director shows. Some may be zero.
func (c *Checker) compare(ctx context.Context, v repos.View, rec *record.Record, uuid string) ([]assess.Condition, error) {
	if rec.Hosted() {
		return nil, nil
	}
	i, err := c.Source.InstanceOf(v, rec)
	if err != nil || inFlight(i, c.Source.Now()) {
		return nil, err
	}
	account, err := c.Source.Assess(i, c.Deployer)
	if err != nil {
		return nil, err
	}
	// The list of deployments will not do: it leaves out those that the client may not see.
	held, absent, err := c.Manifest(ctx, rec.Deployment)
	if err != nil {
		return nil, err
	}
	if f := otherDirector(i, uuid); f.Fails() && rec.Deletion.Gone.IsZero() {
		return []assess.Condition{account.Obstructed(assess.Obstruction{Obstacle: f.Obstacle, Detail: f.Detail, Missing: len(held) == 0})}, nil
	}
	if found := disagreement(i, account, absent, held); found.Kind != "" || len(held) == 0 || i.AwaitsMarker() {
		return []assess.Condition{found}, nil
	}
	drifted := drifted(i, held, nil)
	machines, err := c.Machines(ctx, rec.Deployment)
	if err == nil && !c.failedInAnotherCI(i) {
		var forgotten Failure
		forgotten, err = c.forgottenAttempt(ctx, i, nil, held, machines)
		drifted = bothDrifts(drifted, forgotten)
	}
	var conditions []assess.Condition
	for _, f := range append(Unreachable(rec.Deployment, machines), drifted) {
		conditions = append(conditions, f.Condition(account))
	}
	return conditions, err
}

// bothDrifts joins two, of which either may be zero, so that one remedy passes both.
func bothDrifts(first, second Failure) Failure {
	if !first.Fails() || !second.Fails() {
		return cmp.Or(first, second)
	}
	first.Detail, first.LosesData = first.Detail+" "+second.Detail, first.LosesData || second.LosesData
	return first
}

// failedInAnotherCI reports whether git knows of a failed deploy that cannot be told from one by hand,
// since only the built-in pipeline says which task is its own. Its reports name the director, unless a restore has taken that.
func (c *Checker) failedInAnotherCI(i work.Instance) bool {
	if c.Deployer.AlwaysChecksDirector() {
		return false
	}
	return i.Actual.HasFailure && i.Actual.Report.Director == ""
}

// inFlight reports whether git and the director may differ with nothing amiss.
func inFlight(i work.Instance, now time.Time) bool {
	last, report := i.Record.Last(), i.Actual.Report
	switch {
	case report.State == completion.InProgress:
		return true
	case last.Kind != record.Delete:
		return last.Outcome == "" && !i.Pending(now).IsZero()
	case last.Outcome == "":
		return !now.After(last.Deadline)
	}
	// Retained, or waiting for a pipeline.
	return last.Outcome == completion.Succeeded && i.Record.Deletion.Gone.IsZero() && report.Epoq != last.Epoq
}

// disagreement judges an instance at rest by what the director has of it.
func disagreement(i work.Instance, account assess.Assessment, absent bool, held []byte) assess.Condition {
	last, m := i.Record.Last(), work.MarkerOf(held)
	deleted := account.Phase == lifecycle.Deleted
	expected := i.EverDeployed() && !deleted
	switch {
	case expected && len(held) == 0:
		return missing(i, completion.Deploy).Condition(account)
	case absent:
		return assess.Condition{}
	case len(held) > 0 && i.Record.Adoption != nil && unmarked(held):
		return lostMarker(i)
	case len(held) > 0 && m.Foreign(i.Record) != "":
		return assess.Condition{Kind: assess.Foreign, Detail: "The director has a deployment of this name, but " + m.Foreign(i.Record) +
			", so the pipeline will neither change nor delete it. Check that this is the right director, and find out who deployed it."}
	case m.Epoq.Supersedes(last.Epoq):
		return assess.Condition{Kind: assess.Marker, Detail: fmt.Sprintf(
			"The director has epoq %s, and the record knows nothing after %s. The templates repository may have been rewound: restore its lost commits.", m.Epoq, last.Epoq)}
	case deleted:
		return leftAfterDelete(i, account, held)
	case expected:
		return otherEpoq(i, account, held)
	}
	return assess.Condition{}
}

// leftAfterDelete judges a deployment that the director has of a deleted instance.
func leftAfterDelete(i work.Instance, account assess.Assessment, held []byte) assess.Condition {
	if i.Actual.Report.Says(i.Record.Last().Epoq, completion.Failed) {
		return assess.Condition{
			Kind: assess.Orphan, Detail: "The instance is deleted, but the pipeline keeps failing to delete its deployment. Remove the cause: " + work.Summary(i),
			Advice: assess.Advice{Remedies: account.NextStep().Remedies},
		}
	}
	if len(held) == 0 {
		return assess.Condition{Kind: assess.Foreign, Detail: "The instance is deleted, and the director has a deployment of this name with no manifest. Find out who is deploying it."}
	}
	return orphan("The instance is deleted, but the director still has its deployment." + deleteByHand(i.Deployment()))
}

// otherEpoq judges the marker of the director's manifest by the one that git says it has.
func otherEpoq(i work.Instance, account assess.Assessment, held []byte) assess.Condition {
	m, inGit := work.MarkerOf(held), i.Actual.OnDirector()
	asCOABLeftIt := m.COAB != "" && m.COAB == i.Record.Desired.COAB
	if m.Epoq == inGit || asCOABLeftIt {
		return assess.Condition{}
	}
	if !m.Epoq.IsZero() && m.Epoq == i.Actual.Failed {
		return assess.Condition{
			Kind: assess.Marker, Detail: fmt.Sprintf("The director has epoq %s, whose deploy failed late, where git has %s.", m.Epoq, orNone(inGit)),
			Advice: assess.Advice{ByHand: "Remove the cause.", Remedies: account.Offer(assess.Redeploy, "To try the update again")},
		}
	}
	advice := assess.Advice{Remedies: account.Offer(assess.Redeploy, "To deploy what git says")}
	if f := drifted(i, held, nil); f.Fails() { // which would stop that deploy
		advice = f.Condition(account).Advice
	}
	return assess.Condition{Kind: assess.Marker, Detail: fmt.Sprintf("The director has epoq %s where git has %s. Find out who deployed it.", orNone(m.Epoq), orNone(inGit)), Advice: advice}
}

func orNone(e completion.Epoq) string { return cmp.Or(e.String(), "none") }
