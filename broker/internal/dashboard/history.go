package dashboard

import (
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
	// Why is a stage, or the tenant's reason for a failure.
	Why string
	At  moment
	By  string
}

func titleOf(e *service.Extension) string { return openapi.Label(e.Name()) }

const byOperator = "the service's operator"

// who names a user by the platform's id, which is all that git has.
func who(x visit, user, otherwise string) string {
	switch user {
	case "":
		return otherwise
	case x.UserID:
		return "you"
	}
	return "user " + user
}

// isMaintenance reports whether an operation is the operator's.
func isMaintenance(op describe.Operation) bool {
	return op.Origin != record.ByPlatform.String() && op.Origin != record.ByDashboard.String()
}

// historyOf returns the latest operations and actions, newest first.
func historyOf(x visit, t subject, actions *record.Actions) (events []event) {
	for _, op := range describe.Operations(t.Instance, t.view.Now) {
		e := event{What: openapi.Label(string(op.Kind)), State: string(op.State), At: inUTC(op.Started), By: who(x, op.User, "the platform")}
		if isMaintenance(op) {
			e.What, e.By = "Maintenance", byOperator
		} else if op.Origin == record.ByDashboard.String() {
			e.What = "Upgrade"
		}
		if op.State != completion.Succeeded {
			e.Why = t.Record.Redact(op.Description)
		}
		events = append(events, e)
	}
	for _, action := range slices.Backward(actions.List) {
		if _, err := t.extension(action.Extension, true); err == nil || action.Extension == "" {
			events = append(events, eventOfAction(x, action, t.view.Now))
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return b.At.Compare(a.At.Time) })
	return events[:min(len(events), shownEvents)]
}

// eventOfAction says no more than is known: a service that has accepted a restore may still be at work on it.
func eventOfAction(x visit, action record.Action, now time.Time) event {
	e := event{What: action.What, At: inUTC(action.At), By: who(x, action.User, "")}
	switch answer := strings.TrimSpace(fmt.Sprint(action.Status, " ", http.StatusText(action.Status))); {
	case action.Extension == "":
		e.State = "saved"
	case action.Status == 0 && now.Sub(action.At) < callTimeout:
		e.State, e.Why = "sent", "No answer is on record yet."
	case action.Status == 0:
		e.State, e.Why = "unknown", "No answer is on record, so it may or may not have been done."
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
	e := event{State: string(run.State), At: inUTC(run.Requested), By: who(x, run.User, byOperator)}
	if run.Scheduled {
		e.By = "the schedule"
	}
	if run.State != completion.Succeeded {
		e.Why = t.Record.Redact(run.Description)
	}
	return e
}
