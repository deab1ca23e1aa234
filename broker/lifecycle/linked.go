package lifecycle

import (
	"cmp"
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// An edit of a linked model is deployed with the desired values, under their epoq.

// DesiresFailedChange reports whether a linked instance's desired values are those of an update that failed
// with nothing changed. An edit must not carry them in, so it waits until FollowModel has put the others back.
func (i Instance) DesiresFailedChange() bool {
	rec, last := i.Record, i.Record.Last()
	if rec.Desired.Linked == "" || last.Kind != record.Update || len(rec.History) == 0 {
		return false
	}
	if i.Actual.ExtentOf(last.Epoq) != completion.Unchanged {
		return false
	}
	running := rec.History.Running()
	renames := running.Name != "" && running.Name != rec.Desired.Name
	return renames || !running.SameSettings(rec.Desired)
}

// EditFailed reports whether an edit of a linked model has failed to deploy, after the latest operation's own deploy succeeded.
func (i Instance) EditFailed() bool {
	epoq := i.Record.Last().Epoq
	return i.Record.Desired.Linked != "" && i.Actual.Deployed == epoq && i.Actual.Report.Says(epoq, completion.Failed)
}

// FollowModel decides to deploy a linked instance's edited model with the values that it runs with.
func FollowModel(i Instance, svc *service.Service, now time.Time) (Decision, error) {
	if err := i.admitsOperator(now); err != nil {
		return Decision{}, err
	}
	if i.InDoubt() {
		return Decision{}, errRecordsInDoubt
	}
	to := i.Start(svc, now)
	to.Name = cmp.Or(to.Name, i.Record.Desired.Name) // a name that is heard of first is no rename
	return i.deploy(i.withOutcome(now), to, svc, record.ByRedeploy, now), nil
}
