package assess

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

// Sentences that also go with files and deployments that have no readable record.
const (
	BreaksCOA      = "It cannot be deployed, and under COA no other instance can."
	AwaitsApproval = "It is deleted, and its deployment waits for a person to approve the deletion in COA."
)

// AdviceOnFile says what to do about a file that cannot be read for a cause.
func AdviceOnFile(cause error) string {
	if errors.Is(cause, completion.ErrNewerFormat) {
		return "Upgrade Epoq here, and leave the file as it is: an older copy would lose what has happened since."
	}
	return "Fix the file, or restore it from git's history."
}

func (a Assessment) unreadableFile() Condition {
	if a.seen.Actual.Unreadable == nil {
		return Condition{}
	}
	return Condition{BrokenFile, a.seen.Actual.Unreadable.Error() + ".", advise(AdviceOnFile(a.seen.Actual.Unreadable))}
}

func (a Assessment) model() Condition {
	if a.seen.ModelErr == nil {
		return Condition{}
	}
	return Condition{Kind: BrokenModel, Detail: fmt.Sprintf("Its model cannot be read, so updates and bindings may be refused: %v.", a.seen.ModelErr)}
}

// repositories finds where the two disagree. A rewind explains all else, so it comes first.
func (a Assessment) repositories() Condition {
	const restoreCommits = "Restore the lost commits."
	sign := "A repository may have been restored: " + a.seen.SignOfRewind()
	switch rewind := a.seen.Rewind(); {
	case rewind == lifecycle.LostAfterDelete:
		return Condition{
			Restore, sign + " to a delete. Nothing is deleted meanwhile.",
			advise(restoreCommits+" Or remove "+templates.SignOf(a.seen.Loss)+" to let the delete go on.", a.Offer(Undelete, "To keep the instance")),
		}
	case rewind == lifecycle.LostDelete:
		return Condition{
			Restore, sign + ", so the platform may have forgotten it.",
			advise(restoreCommits+" Or remove "+templates.SignOf(a.seen.Loss)+" if the platform still has it.", a.offerDelete("To delete it again", lifecycle.Skips{})),
		}
	case a.seen.Record.Hosted() && rewind != lifecycle.NotRewound:
		onwards := a.Offer(Redeploy, "To give its parent the record's values, and go on from those")
		if a.Phase == lifecycle.CreateFailed {
			onwards = a.offerDelete("If nobody needs it", lifecycle.Skips{})
		}
		return Condition{Restore, sign + ". Updates are refused.", advise(restoreCommits, onwards)}
	case a.seen.Record.Hosted():
		return Condition{}
	case rewind != lifecycle.NotRewound:
		return Condition{
			Restore, sign + ". Updates and rollouts leave it alone.",
			advise(restoreCommits+" Or check it on the director.", a.Offer(Redeploy, "To go on from the record")),
		}
	case a.serves() && a.secretsAreBehind():
		return Condition{
			Restore,
			fmt.Sprintf("The secrets repository may have been restored: it has epoq %s, and the record says that %s was deployed.",
				cmp.Or(a.seen.Actual.Deployed.String(), "none"), a.seen.Record.History.Succeeded().Epoq),
			advise("Restore the lost commits, or let the pipeline deploy it again."),
		}
	}
	return a.lostFiles()
}

// secretsAreBehind reports whether the secrets repository lacks a success that is on record.
func (a Assessment) secretsAreBehind() bool {
	actual, recorded := a.seen.Actual, a.seen.Record.History.Succeeded().Epoq
	fromCOAB := actual.HasManifest && actual.Deployed.IsZero()
	if recorded.IsZero() || fromCOAB || actual.Unreadable != nil {
		return false
	}
	return recorded.Supersedes(actual.Deployed)
}

// lostFiles finds a deployment that is enabled without templates, or the reverse.
func (a Assessment) lostFiles() Condition {
	if !a.seen.Actual.Enabled {
		return a.disabled()
	}
	if a.seen.HasTemplates {
		return Condition{}
	}
	if a.last().Kind == record.Delete {
		return Condition{NoTemplates, "It is enabled, but a delete has removed its templates. " + BreaksCOA, advise("Remove its enable-deployment.yml from the secrets repository.")}
	}
	return Condition{
		NoTemplates, "It is enabled, but its templates are missing. " + BreaksCOA,
		advise("Restore them from git's history.", a.Offer(Redeploy, "To write them anew")),
	}
}

func (a Assessment) disabled() Condition {
	if !a.serves() || a.seen.Next(a.now) == lifecycle.Enable {
		return Condition{}
	}
	return Condition{
		Disabled, "It is not enabled, though no record asks for its deletion, and COA would offer to delete it.",
		advise("If it is wanted, restore its enable-deployment.yml.", a.Offer(Redeploy, "To have that written anew")),
	}
}
