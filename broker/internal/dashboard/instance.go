package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/assess"
	"github.com/epoq-broker/epoq/broker/internal/describe"
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/broker/internal/web"
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A page is fetched again this often, in seconds: while something is under way, and otherwise.
const busyRefresh, idleRefresh = 3, 60

// A heading is what both of an instance's pages start with. The types in this package
// list what a tenant may see, so that nothing reaches a page by being added to a record.
type heading struct {
	frame
	Name  string
	State lifecycle.State
	// Problem is why the visitor's form was not acted on.
	Problem *notice
	// AsOf is when git last confirmed the page, and Stale says that it has not just now.
	AsOf  moment
	Stale bool
	// Locked says why no form is offered, and Busy that an operation is the reason.
	Locked string
	Busy   bool
	// SeenAction is the number of the instance's last action.
	SeenAction int
	// Support is the catalog's address for help, if it has one.
	Support string
}

// An overview is an instance's page.
type overview struct {
	heading
	ID, Plan, Version, Tenant string
	// Description is the stage of an operation, or the reason for a failure.
	Description string
	Failed      bool
	// NextStep is what the tenant can do after a failure.
	NextStep string
	// Repeat says that the visitor's form had been acted on before.
	Repeat bool
	// Idle says that the visitor could start a run or an upgrade now.
	Idle        bool
	Activity    *activity
	HalfRestore *halfRestore
	// Incomplete says that a file cannot be read, which the console names.
	Incomplete bool
	Parameters []describe.Setting
	// Health is nil until it has been made.
	Health *health

	Offer *service.MaintenanceInfo
	// Retry says that an upgrade to the version on offer has failed.
	Retry bool
	// Refused says that the version on offer failed on its canary.
	Refused       bool
	SeenOperation completion.Epoq
	Hold          *hold

	Maintenance *maintenance
	Backups     *backupsView
	Extensions  []extensionView
	History     []event
}

type hold struct {
	Reason string
	Until  moment
}

// A moment is written in a zone that makes sense without a script, which moves it to the reader's.
type moment struct{ time.Time }

func (m moment) Machine() string { return m.UTC().Format(time.RFC3339) }
func (m moment) String() string  { return m.Format("Mon 2 Jan 2006, 15:04 MST") }

func inUTC(t time.Time) moment { return moment{t.UTC()} }

func (s *Site) headingOf(x visit, t subject, actions *record.Actions) heading {
	h := heading{
		frame: frameFor(x.Visitor), Name: t.name(), State: t.State(t.view.Now),
		AsOf: inUTC(t.view.Now), Stale: t.view.Stale != nil, SeenAction: actions.Last(),
	}
	h.Home, h.Service = pathOf(x.id), t.service.Catalog.Name
	if name, _ := t.service.Catalog.Metadata["displayName"].(string); name != "" {
		h.Service = name
	}
	h.Support, _ = t.service.Catalog.Metadata["supportUrl"].(string)
	busy := lifecycle.Bind(h.State)
	switch readOnly := s.Fleet.Writable(); {
	case !x.Manage:
		h.Locked = "You can see this instance. Only a developer of its space can change it."
	case h.Stale:
		h.Locked = "Nothing can be changed until the storage is back."
	case readOnly != nil:
		h.Locked, _ = lifecycle.Reason(readOnly)
	case busy != nil:
		h.Locked, _ = lifecycle.Reason(busy)
		h.Busy = true
	}
	return h
}

func (s *Site) showInstance(x visit) error { return s.writeInstance(x, nil) }

// writeInstance shows how things stand, with the problem of a form if there is one.
func (s *Site) writeInstance(x visit, problem *notice) error {
	t, err := s.look(x)
	if err != nil {
		return err
	}
	actions, actionsErr := t.view.Reader.Actions(t.view.Templates, x.id)
	now, rec := t.view.Now, t.Record
	line, current := describe.Summarise(assess.Assess(assess.Observed{Instance: t.view.WithHealth(t.Instance), Service: t.service}, now)), t.Running(now)
	o := overview{
		heading: s.headingOf(x, t, actions),
		Plan:    line.Plan, Version: line.Version, Tenant: line.Tenant(), Description: line.Description, Failed: line.Failed(),
		Parameters: parametersOf(current, t.service), SeenOperation: rec.Last().Epoq,
		ID: x.id, Health: healthOf(line.Health),
	}
	var refusedErr error
	if !line.InProgress() && rec.Last().Kind != record.Delete {
		o.Offer = t.UpgradeOnOffer(t.service, now)
		o.Retry = o.Offer != nil && o.Offer.Version == rec.Desired.Version
		o.Refused, refusedErr = t.isRefused(o.Offer)
	}
	if line.Hold != nil {
		o.Hold = &hold{line.Hold.Reason, inUTC(line.Hold.Until)}
	}
	o.NextStep = nextStepOf(t, o)
	all, runsErr := t.visibleRuns()
	o.Activity, o.HalfRestore = activityOf(x, t, all), halfRestoreOf(t)
	running := o.Activity != nil && !o.Activity.Ended
	o.Idle = o.Locked == "" && !running
	o.History, o.Maintenance = historyOf(x, t, actions, all), maintenanceOf(x, t, actions)
	o.Backups, o.Extensions = s.backupsOf(x, t, all, o.Idle), extensionViews(x, t, all)
	o.Incomplete = actionsErr != nil || runsErr != nil || refusedErr != nil
	o.Problem, o.Repeat, o.Refresh = problem, x.request.URL.Query().Has("repeat"), idleRefresh
	listIsLate := o.Backups != nil && o.Backups.Late
	if line.InProgress() || running || listIsLate {
		o.follow(x.request)
	}
	web.Write(x.w, cmp.Or(problem, &notice{status: http.StatusOK}).status, instancePage, o)
	return nil
}

// nextStepOf says what a tenant can do about a failed operation. o has its offer and its hold.
func nextStepOf(t subject, o overview) string {
	switch {
	case o.State == lifecycle.CreateFailed:
		return "Delete the instance with `cf delete-service`, and create it again."
	case o.State == lifecycle.DeleteFailed:
		return "Delete it again with `cf delete-service`."
	case o.State != lifecycle.UpdateFailed:
		return ""
	case o.Retry && o.Hold == nil && !o.Refused:
		return "You can try the upgrade again, below."
	case o.Retry, isMaintenance(describe.Operations(t.Instance, t.view.Now)[0]):
		return "Only the service's operator can finish this, or take it back."
	}
	return "You can send the change again with `cf update-service`, or send the values that you had before."
}

// isRefused reports whether an upgrade to a version on offer, which may be nil, would be refused for its canary's sake.
func (t subject) isRefused(offer *service.MaintenanceInfo) (bool, error) {
	if offer == nil || offer.Version == t.Start(t.service, t.view.Now).Version {
		return false, nil
	}
	refused, err := t.view.RefusedVersions(t.service.Name)
	return slices.Contains(refused, offer.Version), err
}

// parametersOf leaves out the secrets, and the window, which has its own place.
func parametersOf(v record.Values, svc *service.Service) []describe.Setting {
	return describe.Parameters(lifecycle.WithoutWindow(params.WithoutSecrets(v.Parameters, svc.SecretPaths(v.Parameters, v))))
}
