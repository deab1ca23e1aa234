package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/openapi"
	"github.com/epoq-broker/epoq/broker/internal/runs"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const shownEvents = 10

// An event is an operation, a run or an action, as its tenant is told of it.
type event struct {
	What, State string
	// Detail has an operation's versions, or the id of a run's backup.
	Detail string
	// Why is a stage, or the tenant's reason for a failure.
	Why string
	At  moment
	By  string
}

func titleOf(e *service.Extension) string { return openapi.Label(e.Name()) }

const byOperator = "the service's operator"

// who names a user. The platform's requests have only an id, whose name is known if that user has acted on the dashboard.
func who(x visit, t subject, user, name, otherwise string) string {
	switch user {
	case "":
		return otherwise
	case x.UserID:
		return "you"
	}
	for _, op := range t.Record.Operations {
		if op.User == user {
			name = cmp.Or(name, op.UserName)
		}
	}
	return cmp.Or(name, "user "+user)
}

// isMaintenance reports whether an operation is the operator's.
func isMaintenance(op describe.Operation) bool {
	return op.Origin != record.ByPlatform.String() && op.Origin != record.ByDashboard.String()
}

// historyOf returns the latest operations, restores and actions, newest first.
func historyOf(x visit, t subject, actions *record.Actions, all []runs.Run) (events []event) {
	for _, op := range describe.Operations(t.Instance, t.view.Now) {
		e := event{What: openapi.Label(string(op.Kind)), State: string(op.State), At: inUTC(op.Started), Detail: op.Versions(), By: who(x, t, op.User, op.UserName, "the platform")}
		if isMaintenance(op) {
			e.What, e.By = "Maintenance", byOperator
		} else if op.Origin == record.ByDashboard.String() || op.FromVersion != "" {
			e.What = "Upgrade"
		}
		if op.State != completion.Succeeded {
			e.Why = t.Record.Redact(op.Description)
		}
		events = append(events, e)
	}
	for _, action := range slices.Backward(actions.List) {
		if _, err := t.extension(action.Extension, true); err == nil || action.Extension == "" {
			events = append(events, eventOfAction(x, t, action, t.view.Now))
		}
	}
	for _, run := range all {
		if run.Transfer == record.Restore {
			events = append(events, eventOfRun(x, t, run))
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return b.At.Compare(a.At.Time) })
	return events[:min(len(events), shownEvents)]
}

// eventOfAction says no more than is known: a service that has accepted a restore may still be at work on it.
func eventOfAction(x visit, t subject, action record.Action, now time.Time) event {
	e := event{What: action.What, At: inUTC(action.At), By: who(x, t, action.User, action.UserName, "")}
	switch answer := strings.TrimSpace(fmt.Sprint(action.Status, " ", http.StatusText(action.Status))); {
	case action.Extension == "":
		e.State = "saved"
	case action.Status == 0 && now.Sub(action.At) < callTimeout:
		e.State, e.Why = "sent", "No answer is on record yet."
	case action.Status == 0:
		e.State, e.Why = "unknown", "No answer is on record, so it may or may not have been done."
	case action.Status < http.StatusBadRequest && action.State != "":
		e.State, e.Why = "accepted", "The service answered with the state "+action.State+"."
	case action.Status < http.StatusBadRequest:
		e.State = "accepted"
	case action.Status < http.StatusInternalServerError:
		e.State, e.Why = "refused", "The service answered "+answer+"."
	default:
		e.State, e.Why = "failed", "The service answered "+answer+". It may have been done in part."
	}
	return e
}

// eventOfRun leaves out the errand's output, which is the operator's.
func eventOfRun(x visit, t subject, run runs.Run) event {
	e := event{
		What: openapi.Label(cmp.Or(string(run.Transfer), run.Extension)), Detail: run.Backup, State: string(run.State),
		At: inUTC(run.Requested), By: who(x, t, run.User, run.UserName, byOperator),
	}
	if run.Scheduled {
		e.By = "the schedule"
	}
	if run.State != completion.Succeeded {
		e.Why = t.Record.Redact(run.Description)
	}
	return e
}
