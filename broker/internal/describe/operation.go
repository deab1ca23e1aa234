package describe

import (
	"cmp"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
)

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
	// UserName is known if the user asked on the dashboard.
	UserName string `json:"user_name,omitempty"`
	// Version is the one that it deploys, and FromVersion the one before, if that was another. Older records have neither.
	Version     string `json:"version,omitempty"`
	FromVersion string `json:"from_version,omitempty"`
	// Operator is who ran the command.
	Operator string `json:"operator,omitempty"`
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
		return cmp.Or(o.UserName, o.User) + " on the dashboard"
	}
	if o.Operator != "" {
		return o.Operator + " with epoq " + o.Origin
	}
	return "epoq " + o.Origin
}

// Versions is as in "version 1.1.0" or "from 1.0.0 to 1.1.0", and empty if that is not known.
func (o Operation) Versions() string {
	switch {
	case o.Version == "":
		return ""
	case o.FromVersion == "":
		return "version " + o.Version
	}
	return "from " + o.FromVersion + " to " + o.Version
}

// Took is empty unless both ends of the operation are known.
func (o Operation) Took() string {
	if o.Started.IsZero() || o.Finished.IsZero() {
		return ""
	}
	return o.Finished.Sub(o.Started).Round(time.Second).String()
}

// Operations returns an instance's recent ones, newest first.
func Operations(i lifecycle.Instance, now time.Time) (operations []Operation) {
	for _, op := range slices.Backward(i.Record.Operations) {
		operations = append(operations, Operation{
			Kind: op.Kind, Epoq: op.Epoq, Origin: op.Origin.String(), User: op.User, UserName: op.UserName, Login: op.Login, Operator: op.Operator,
			State: op.Outcome, Description: op.Description, Started: op.Started, Deadline: op.Deadline, Finished: op.Finished,
			Version: op.Version, FromVersion: op.FromVersion, Task: op.Task, Detail: op.Detail,
		})
	}
	// The latest outcome is seldom on record unless it is a success.
	last, latest := &operations[0], i.Status(now)
	last.State, last.Description = latest.State, latest.Description
	if ended := since(i, latest); latest.State != completion.InProgress && ended.After(last.Started) {
		last.Finished = ended
	}
	return operations
}
