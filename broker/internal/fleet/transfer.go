package fleet

import (
	"github.com/epoq-broker/epoq/broker/lifecycle"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// RefuseRun refuses a new run while it could spoil other work: the instance's own run, a run of its parent
// or a child if either of the two is a transfer, and an operation on the deployment that it lives in.
func (v View) RefuseRun(rec *record.Record, kind record.TransferKind) error {
	family, err := v.Family(rec)
	if err != nil {
		return err
	}
	for _, member := range family {
		run, err := v.ActiveRun(member.InstanceID)
		if err != nil {
			return err
		}
		if run == nil {
			continue
		}
		bothAreErrands := kind == "" && run.Transfer == ""
		if member == rec || !bothAreErrands {
			return run.Busy(rec.InstanceID)
		}
	}
	if !rec.Hosted() {
		return v.refuseBeforeLateDeploy(rec, kind)
	}
	parent, err := v.Parent(rec)
	if err != nil {
		return err
	}
	if lifecycle.Bind(parent.State(v.Now)) != nil {
		return lifecycle.Refuse(lifecycle.OperationRunning, "The instance's parent is being changed. Try again when that has ended.")
	}
	return v.refuseBeforeLateDeploy(parent.Record, kind)
}

// refuseBeforeLateDeploy refuses a transfer on a deployment whose deploy may start at any moment.
// An errand needs no such care, since it holds the director's lock.
func (v View) refuseBeforeLateDeploy(host *record.Record, kind record.TransferKind) error {
	if kind == "" {
		return nil
	}
	actual, err := v.Reader.ActualOf(v.Secrets, host)
	if err != nil {
		return err
	}
	if (lifecycle.Instance{Record: host, Actual: actual}).DeployMayStart(v.fleet.Deployer, v.Now) {
		return lifecycle.ErrDeployMayStart
	}
	return nil
}

// Family returns the records of an instance, its parent and its children, in that order.
// It leaves out a child's that cannot be read, since no pipeline starts a run on that.
func (v View) Family(rec *record.Record) ([]*record.Record, error) {
	family := []*record.Record{rec}
	if rec.Parent.InstanceID != "" {
		parent, err := v.Parent(rec)
		if err != nil {
			return nil, err
		}
		if parent.Record != nil {
			family = append(family, parent.Record)
		}
	}
	children, _ := v.Reader.Children(v.Templates, rec.InstanceID)
	return append(family, children...), nil
}

// withTransfer adds how the backup or restore of an instance's latest operation stands.
func (v View) withTransfer(i lifecycle.Instance) (lifecycle.Instance, error) {
	last := i.Record.Last()
	if last.Outcome != "" || last.Transfer.Kind == "" || last.Transfer.Done {
		return i, nil
	}
	if last.Transfer.Run.IsZero() {
		err := v.RefuseRun(i.Record, last.Transfer.Kind)
		if i.TransferBlocked = lifecycle.Is(err, lifecycle.OperationRunning); i.TransferBlocked {
			return i, nil
		}
		return i, err
	}
	runs, err := v.Reader.Runs(v.Templates, i.Record.InstanceID)
	if err != nil {
		return i, err
	}
	i.TransferRun = completion.Status{State: completion.Failed, Description: "Its run is no longer on record."}
	if request := runs.Request(last.Transfer.Run); request != nil {
		i.TransferRun = v.statusOf(runs, *request)
	}
	return i, nil
}

// statusOf judges a run. A report that cannot be read counts as a claim, until the deadline.
func (v View) statusOf(runs *record.Runs, request record.RunRequest) completion.Status {
	report, unreadable := runs.Report(v.Secrets, request.ID)
	if unreadable != nil {
		report.State = completion.InProgress
	}
	return completion.OfRun(report, request.Deadline, v.Now)
}

// RefuseMixedBackups refuses a tenant's restore or copy of a backup that may hold other tenants' data.
func (v View) RefuseMixedBackups(svc *service.Service) error {
	catalog, err := v.Catalog()
	if err == nil && catalog.BackupsMixTenants(svc) {
		return lifecycle.Refuse(lifecycle.NotPossible, "This service's backups may hold the data of other spaces, so only its operator can restore one.")
	}
	return err
}
