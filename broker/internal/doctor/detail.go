package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/rollout"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

// A Detail is all that git shows of one instance. It holds the tenant's
// parameters, but for the secret ones.
type Detail struct {
	describe.Instance
	// Adopted says that COAB made the instance, and Epoq has not changed it yet.
	Adopted bool `json:"adopted,omitempty"`
	// Advice says what the operator can do next, with commands between backquotes.
	Advice string `json:"advice,omitempty"`
	// Commands are those of Epoq's that Advice offers, each of which would be accepted now.
	Commands   []string      `json:"commands,omitempty"`
	Failure    *Failure      `json:"failure,omitempty"`
	Rollout    *rollout.Part `json:"rollout,omitempty"`
	ParentName string        `json:"parent_name,omitempty"`
	// CopyOfName and CopiedBackup are the name of a copy's source and the id of the backup, as far as git still has them.
	CopyOfName   string `json:"copy_of_name,omitempty"`
	CopiedBackup string `json:"copied_backup,omitempty"`
	// LastBackup is the latest run that has stored one.
	LastBackup *runs.Summary `json:"last_backup,omitempty"`

	// Deployed is what the director holds, even if its deploy failed. It is nil if
	// there is nothing, and both are for an unreadable record.
	Desired  *describe.Values `json:"desired"`
	Deployed *describe.Values `json:"deployed"`
	// Attempts are the failed deploys since that may be in force on some machines, oldest first.
	Attempts []Attempt `json:"attempts,omitempty"`
	// Settings compare the two, value by value.
	Settings  []describe.Setting    `json:"settings"`
	Overrides []assess.OverrideFile `json:"overrides,omitempty"`

	Operations []describe.Operation `json:"operations"` // newest first
	Children   []*describe.Instance `json:"children"`
	// Bindings are those on record. A nested broker may have more.
	Bindings     []Binding      `json:"bindings"`
	NestedBroker bool           `json:"nested_broker"`
	Runs         []runs.Summary `json:"runs"` // newest first
	// Extensions say how the runs of each errand stand.
	Extensions []runs.Extension `json:"extensions"`
	// Actions are what tenants did on the dashboard that is no operation or run, newest first.
	Actions []Action `json:"actions,omitempty"`
	// Findings are doctor's about this instance, as far as git shows them, but for those that Advice or Problems stand for.
	Findings []Finding `json:"findings,omitempty"`
	// Problems name the instance's files that cannot be read.
	Problems []string `json:"problems"`
}

// An Attempt is a failed deploy that may be in force on some machines.
type Attempt struct {
	*describe.Values
	// Changes compare it, as Desired, with what is deployed.
	Changes []describe.Setting `json:"changes"`
}

// A Failure is why the latest operation failed.
type Failure struct {
	Cause  completion.Cause `json:"cause,omitempty"`
	Reason string           `json:"reason"` // as the tenant is told
	// Extent says how far a deploy got.
	Extent completion.Extent `json:"extent,omitempty"`
	// Obstacle is what the check before the task found, such as drift.
	Obstacle completion.Obstacle `json:"obstacle,omitempty"`
	Task     int                 `json:"task,omitempty"`
	Detail   string              `json:"detail,omitempty"` // the director's full text
	// Manifest is where the secrets repository has the manifest that failed.
	Manifest string `json:"manifest,omitempty"`
}

// A Binding is one binding, without its credentials.
type Binding struct {
	BindingID  string    `json:"binding_id"`
	Created    time.Time `json:"created_at"`
	CredHubRef string    `json:"credhub_ref,omitempty"`
	// Pending is "bind" or "unbind" while that is under way.
	Pending record.Pending `json:"pending,omitempty"`
	// User is the binding's own, on a database.
	User     string `json:"user,omitempty"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// An Action is what a tenant did on the dashboard.
type Action struct{ record.Action }

// Answer says what became of a call through a proxy, and is empty for a window.
func (a Action) Answer() string {
	switch {
	case a.Extension == "":
		return ""
	case a.Status == 0:
		return "no answer is on record, so it may or may not have been done"
	}
	return fmt.Sprint("the nested broker answered ", a.Status)
}

// Watches reports whether an extension is among Extensions, which then has the cause of its latest failure.
func (d Detail) Watches(extension string) bool {
	return slices.ContainsFunc(d.Extensions, func(e runs.Extension) bool { return e.Name == extension })
}

// AdviceQuotesFailure reports whether Advice has all of the failure's Detail.
func (d Detail) AdviceQuotesFailure() bool {
	return d.Failure != nil && d.Failure.Obstacle != "" && strings.Contains(d.Advice, strings.Join(strings.Fields(d.Failure.Detail), " "))
}
