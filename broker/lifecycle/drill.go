package lifecycle

import (
	"time"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// A drill is an instance that no platform knows. It is created as a copy of a backup, deployed
// again so that its post_deploy errands see the data, and deleted however those two have ended.

// DrillOf returns the request that makes the drill of an instance. opened are the values that it runs with, with their secrets.
func DrillOf(source *record.Record, opened record.Values, id string) Request {
	return Request{
		InstanceID: id, ServiceID: source.ServiceID, PlanID: opened.PlanID, Parameters: WithoutWindow(opened.Parameters), Name: id,
		Context: source.Context, Platform: source.Platform, Organization: source.Organization, Space: source.Space,
	}
}

// AsDrill makes the create that d begins a drill of one of source's backups.
func (d Decision) AsDrill(source *record.Record, backupID string) {
	d.Record.Drill, d.Record.Owner = true, source.Owner
	d.From(record.ByDrill)
	d.RestoreFrom(record.BackupRef{InstanceID: source.InstanceID, ID: backupID})
}

// AdvanceDrill decides the next operation of a drill. It writes nothing while one is under way, or once it is deleted.
func AdvanceDrill(i Instance, svc *service.Service, approval bool, now time.Time) Decision {
	state := i.State(now)
	if state == Creating || state == Updating {
		return Decision{Record: i.Record}
	}
	if i.Record.Last().Kind == record.Delete && !i.drillIsDueForAnotherDelete(now) {
		return Decision{Record: i.Record}
	}
	if state == Ready && i.drillNeedsErrands() && svc != nil {
		rec := i.withOutcome(now)
		return i.deploy(rec, rec.Desired, svc, record.ByDrill, now)
	}
	decision := i.beginDelete(svc, "", approval, now)
	decision.From(record.ByDrill)
	return decision
}

// drillIsDueForAnotherDelete reports whether its delete failed a timeout ago. It holds a copy of a tenant's data, and has no tenant to ask again.
func (i Instance) drillIsDueForAnotherDelete(now time.Time) bool {
	last := i.Record.Last()
	if last.Outcome != completion.Failed || i.State(now) != DeleteFailed {
		return false
	}
	return now.After(last.Finished.Add(time.Duration(i.Record.Settings.Timeout)))
}

func (i Instance) drillNeedsErrands() bool {
	return i.Record.Last().Kind == record.Create && len(i.Record.Settings.Errands.PostDeploy) > 0
}

// DrillStatus judges a drill. It ends when its deployment has gone, and has failed if any part has.
func (i Instance) DrillStatus(now time.Time) completion.Status {
	operations := i.Record.Operations
	if i.Record.Last().Kind != record.Delete {
		return completion.Status{State: completion.InProgress, Description: i.Status(now).Description}
	}
	deleted := i.DeploymentStatus(now)
	if deleted.State == completion.InProgress {
		return deleted
	}
	ranErrands := false
	for _, op := range operations[:len(operations)-1] {
		if op.Outcome != completion.Succeeded {
			return completion.Status{State: completion.Failed, Description: "The drill has failed. " + op.Description}
		}
		ranErrands = ranErrands || op.Kind == record.Update
	}
	proven := "The backup was restored, and the service has no post_deploy errands to try the data."
	if ranErrands {
		proven = "The backup was restored, and the post_deploy errands have passed."
	} else if len(i.Record.Settings.Errands.PostDeploy) > 0 {
		return completion.Status{State: completion.Failed, Description: "The backup was restored, but the drill was deleted before its errands had run."}
	}
	if deleted.State == completion.Succeeded && !i.Record.Deletion.Approval {
		deleted.Description = "The drill's copy is deleted."
	}
	deleted.Description = proven + " " + deleted.Description
	return deleted
}
