package lifecycle

import (
	"fmt"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Rewind says what an instance has lost because a repository was put back to an earlier commit.
// After any, git may not say what runs: only an operator may deploy the instance, and nothing is cleaned up.
type Rewind int

// The rewinds.
const (
	NotRewound Rewind = iota
	// LostOperation is a record that lacks an operation which a broker has seen.
	LostOperation
	// LostDelete is a record that lacks its delete. The platform may have forgotten the instance.
	LostDelete
	// LostAfterDelete is a record that ends with a delete, which a lost operation may have called off.
	LostAfterDelete
	// LostSecrets is a deployed instance of which the secrets repository has nothing.
	LostSecrets
)

// Rewind looks for the signs of one.
func (i Instance) Rewind() Rewind {
	last := i.Record.Last()
	deleting := last.Kind == record.Delete && last.Outcome != completion.Failed
	if i.Loss != nil {
		if i.Loss.Kind == record.Delete && last.Kind != record.Delete {
			return LostDelete
		}
		if deleting && !i.gone() {
			return LostAfterDelete
		}
	}
	if i.Superseded() { // the marker says what runs
		return NotRewound
	}
	if i.Loss != nil {
		return LostOperation
	}
	filesAreMeantToGo := deleting || last.Kind == record.Delete && i.Actual.Report.Says(last.Epoq, completion.Succeeded)
	if filesAreMeantToGo || i.Record.Hosted() || len(i.Record.History) == 0 {
		return NotRewound
	}
	justAdopted := last.Origin == record.ByAdoption && last.Outcome == ""
	if i.Actual.HasManifest || i.Actual.Enabled || justAdopted {
		return NotRewound
	}
	return LostSecrets
}

// SignOfRewind words what shows a rewind, or is empty.
func (i Instance) SignOfRewind() string {
	switch i.Rewind() {
	case NotRewound:
		return ""
	case LostSecrets:
		return "its record says that it is deployed, and the secrets repository has nothing of it"
	}
	return fmt.Sprintf("its record has gone back from the %s at epoq %s", i.Loss.Kind, i.Loss.Epoq)
}

// InDoubt reports whether the record may lack values that are in force.
func (i Instance) InDoubt() bool { return i.NeedsMarked() || i.Rewind() != NotRewound }

// hasLostItsSuccess reports whether a broker has seen its create succeed, which the record no longer shows.
// A lost update proves that too, since only an instance that was created can have one.
func (i Instance) hasLostItsSuccess() bool {
	if i.Loss == nil {
		return false
	}
	endsInCreate := i.Record.Last().Kind == record.Create && len(i.Record.History) == 0
	return i.Loss.OfSuccessOnly() || endsInCreate && i.Loss.Kind == record.Update
}
