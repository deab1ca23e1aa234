package lifecycle

import (
	"slices"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// The decisions in this file are for a tenant on the dashboard, of whom the platform knows nothing.

// ErrOutdatedForm refuses a form whose sender has not seen how things stand.
var ErrOutdatedForm = Refuse(Conflict, "Something has changed since the page was opened, so nothing was done. Look at how things stand now, and send it again if you still want it.")

// UpgradeOnOffer returns the version that an instance has yet to reach with success, or nil.
func (i Instance) UpgradeOnOffer(svc *service.Service, now time.Time) *service.MaintenanceInfo {
	succeeded := i.History(now).Succeeded()
	plan := svc.Plan(i.Running(now).PlanID)
	if plan == nil || succeeded.Epoq.IsZero() || !higher(plan.Version(), succeeded.Version) {
		return nil
	}
	return plan.MaintenanceInfo
}

// JudgeUpgradeForm reports whether a tenant's form has begun its upgrade already. seen is the
// last operation that the form's page showed. It refuses a form that is out of date.
func JudgeUpgradeForm(i Instance, svc *service.Service, req Request, seen completion.Epoq, now time.Time) (repeat bool, err error) {
	operations := i.Record.Operations
	n := slices.IndexFunc(operations, func(op record.Operation) bool { return op.Epoq == seen })
	if n >= 0 && n+1 < len(operations) && operations[n+1].Origin == record.ByDashboard {
		return true, nil
	}
	if offer := i.UpgradeOnOffer(svc, now); n != len(operations)-1 || offer == nil || offer.Version != req.Version {
		return false, ErrOutdatedForm
	}
	return false, nil
}

// SetWindow decides a change of the maintenance window, or with the zero Window its removal. It
// deploys nothing, also after a failed update, and leaves what is known of that update as it is.
func SetWindow(i Instance, svc *service.Service, window record.Window, now time.Time) (*record.Record, error) {
	switch state := i.State(now); {
	case Bind(state) != nil:
		return nil, Bind(state)
	case i.InDoubt(), i.Adopted && state != Ready:
		return nil, errRecordsInDoubt
	}
	patch := map[string]any{windowKey: nil}
	if window != (record.Window{}) {
		patch[windowKey] = map[string]any{"cron": window.Cron, "length": time.Duration(window.Length).String()}
	}
	before := i.Running(now).Parameters
	after := params.Merge(before, patch)
	if err := checkWindow(svc, patch, before, after, now); err != nil {
		return nil, Invalid(err)
	}
	rec, _ := i.edit()
	putWindow(rec, after)
	return rec, nil
}
