package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/assess"
	"github.com/epoq-broker/epoq/broker/internal/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A Detail is all that git shows of one instance. It holds the tenant's
// parameters, but for the secret ones.
type Detail struct {
	Instance
	// Adopted says that COAB made the instance, and Epoq has not changed it yet.
	Adopted bool `json:"adopted,omitempty"`
	// Advice says what the operator can do next, with commands between backquotes.
	Advice string `json:"advice,omitempty"`
	// Commands are those of Epoq's that Advice offers, each of which would be accepted now.
	Commands   []string `json:"commands,omitempty"`
	Failure    *Failure `json:"failure,omitempty"`
	Rollout    *Part    `json:"rollout,omitempty"`
	ParentName string   `json:"parent_name,omitempty"`

	// Deployed is what the director holds, even if its deploy failed. It is nil if
	// there is nothing, and both are for an unreadable record.
	Desired  *Values `json:"desired"`
	Deployed *Values `json:"deployed"`
	// Attempts are the failed deploys since that may be in force on some machines, oldest first.
	Attempts []Attempt `json:"attempts,omitempty"`
	// Settings compare the two, value by value.
	Settings  []Setting             `json:"settings"`
	Overrides []assess.OverrideFile `json:"overrides,omitempty"`

	Operations []Operation `json:"operations"` // newest first
	Children   []*Instance `json:"children"`
	// Bindings are those on record. A nested broker may have more.
	Bindings     []Binding `json:"bindings"`
	NestedBroker bool      `json:"nested_broker"`
	Runs         []Run     `json:"runs"` // newest first
	// Extensions say how the runs of each errand stand.
	Extensions []Extension `json:"extensions"`
	// Actions are what tenants did on the dashboard that is no operation or run, newest first.
	Actions []Action `json:"actions,omitempty"`
	// Findings are doctor's about this instance, as far as git shows them, but for those that Advice or Problems stand for.
	Findings []Finding `json:"findings,omitempty"`
	// Problems name the instance's files that cannot be read.
	Problems []string `json:"problems"`
}

// An Attempt is a failed deploy that may be in force on some machines.
type Attempt struct {
	*Values
	// Changes compare it, as Desired, with what is deployed.
	Changes []Setting `json:"changes"`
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

// An Operation is one accepted request.
type Operation struct {
	Kind record.Kind     `json:"kind"`
	Epoq completion.Epoq `json:"epoq"`
	// Origin is "platform", "dashboard", "rollout", or the operator's command: "upgrade",
	// "redeploy", "rollback" or "undelete". User is who asked, as the platform identified them.
	Origin      string           `json:"origin"`
	User        string           `json:"user"`
	State       completion.State `json:"state"`
	Description string           `json:"description"`
	Started     time.Time        `json:"started_at,omitzero"`
	Deadline    time.Time        `json:"deadline,omitzero"`
	Finished    time.Time        `json:"finished_at,omitzero"`
	// Login is the one that sent the request, as "platform/username".
	Login string `json:"login,omitempty"`
	// Task and Detail are those of an earlier failure. The latest operation's are in Failure.
	Task   int    `json:"task,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Asker says who asked for the operation.
func (o Operation) Asker() string {
	switch o.Origin {
	case record.ByPlatform.String():
		return cmp.Or(o.User, "the platform")
	case record.ByRollout.String():
		return "a rollout"
	case record.ByDashboard.String():
		return o.User + " on the dashboard"
	}
	return "epoq " + o.Origin
}

// Took is empty unless both ends of the operation are known.
func (o Operation) Took() string {
	if o.Started.IsZero() || o.Finished.IsZero() {
		return ""
	}
	return o.Finished.Sub(o.Started).Round(time.Second).String()
}

// A Binding is one binding, without its credentials.
type Binding struct {
	BindingID  string    `json:"binding_id"`
	Created    time.Time `json:"created_at"`
	CredHubRef string    `json:"credhub_ref,omitempty"`
	// Pending is "bind" or "unbind" while a nested broker is at work on that.
	Pending string `json:"pending,omitempty"`
}

// A Run is one run of an extension's errand, without its output.
type Run struct {
	ID          string           `json:"id"`
	Extension   string           `json:"extension"`
	Scheduled   bool             `json:"scheduled"`
	User        string           `json:"user,omitempty"` // who asked, as the platform identified them
	State       completion.State `json:"state"`
	Description string           `json:"description"`
	Requested   time.Time        `json:"requested_at"`
	Finished    time.Time        `json:"finished_at,omitzero"`
}

// Asker says who asked for the run.
func (r Run) Asker() string {
	if r.Scheduled {
		return "schedule"
	}
	return cmp.Or(r.User, "request")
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

// AdviceQuotesFailure reports whether Advice has all of the failure's Detail.
func (d Detail) AdviceQuotesFailure() bool {
	return d.Failure != nil && d.Failure.Obstacle != "" && strings.Contains(d.Advice, strings.Join(strings.Fields(d.Failure.Detail), " "))
}

// Outline returns the Detail of an instance that cannot be read.
func Outline(line Instance) Detail {
	return Detail{
		Instance: line, Advice: assess.FixFile, Settings: []Setting{}, Operations: []Operation{},
		Children: []*Instance{}, Bindings: []Binding{}, Runs: []Run{}, Extensions: []Extension{}, Problems: []string{},
	}
}

// Describe returns what an instance's record and its Actual tell, which is all
// but its children, bindings and runs.
func Describe(line Instance, a assess.Assessment, svc *service.Service, paths templates.Paths, now time.Time) Detail {
	d, i, latest, next := Outline(line), a.Instance(), a.Latest, a.NextStep()
	rec := i.Record
	d.Adopted, d.NestedBroker, d.Advice = i.Adopted, rec.HasNestedBroker(), next.String()
	for _, remedy := range next.Remedies {
		if !remedy.Unhold {
			d.Commands = append(d.Commands, remedy.CommandLine())
		}
	}
	d.Desired, d.Deployed = valuesOf(rec.Desired, svc), valuesOf(a.OnDirector(), svc)
	for _, attempt := range a.MayRun() {
		d.Attempts = append(d.Attempts, Attempt{valuesOf(attempt, svc), Differences(a.OnDirector(), attempt, svc)})
	}
	d.Settings, d.Overrides = compare(d.Deployed, d.Desired), a.Overrides()
	d.Operations = Operations(i, now)
	last := d.Operations[0]
	if latest.State == completion.Failed {
		d.Failure = &Failure{Cause: latest.Cause, Reason: latest.Description}
		if last.Kind != record.Delete && !rec.Hosted() {
			d.Failure.Extent = i.Actual.ExtentOf(last.Epoq)
		}
		if report := i.Actual.Report; report.Epoq == last.Epoq {
			d.Failure.Obstacle, d.Failure.Task, d.Failure.Detail = report.Obstacle, report.Task, report.Detail
		}
		if i.Actual.Failed == last.Epoq {
			d.Failure.Manifest = paths.Failure
		}
	}
	return d
}

// Operations returns an instance's recent ones, newest first.
func Operations(i lifecycle.Instance, now time.Time) (operations []Operation) {
	for _, op := range slices.Backward(i.Record.Operations) {
		operations = append(operations, Operation{op.Kind, op.Epoq, op.Origin.String(), op.User, op.Outcome, op.Description, op.Started, op.Deadline, op.Finished, op.Login, op.Task, op.Detail})
	}
	// The latest outcome is seldom on record unless it is a success.
	last, latest := &operations[0], i.Status(now)
	last.State, last.Description = latest.State, latest.Description
	if ended := since(i, latest); latest.State != completion.InProgress && ended.After(last.Started) {
		last.Finished = ended
	}
	return operations
}
