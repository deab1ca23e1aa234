package lifecycle

import (
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

func targetOf(version string) record.RolloutTarget {
	return record.RolloutTarget{Versions: map[string]string{"small": version}, Model: "db", Layout: record.Pinned}
}

func TestWhatAnOperatorMustNotDeploy(t *testing.T) {
	for _, c := range []struct {
		name       string
		i          Instance
		want, part string
	}{
		{"an instance needs a record", Instance{}, "not possible", "no record"},
		{"a deleted instance stays deleted", inState(Deleted), "not possible", "it is deleted"},
		{"a hosted child has nothing to deploy", readyHosted(), "not possible", "no deployment of its own"},
		{"an operation must finish first", inState(Updating), "busy", "it is updating"},
		{"a failed create is its tenant's to fix", inState(CreateFailed), "not possible", "creating it failed"},
		{"a failed delete is not brought back", inState(DeleteFailed), "not possible", "deleting it failed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := Upgrade(c.i, v2, targetOf("2.0.0"), start)
			refused(t, err, c.want, c.part)
			_, err = Redeploy(c.i, v2, start)
			refused(t, err, c.want, c.part)
			_, err = Rollback(c.i, v2, start)
			refused(t, err, c.want, c.part)
			_, err = RollbackVersion(c.i, v2, start)
			refused(t, err, c.want, c.part)
		})
	}
}

func TestUpgrade(t *testing.T) {
	strict := parseService(strings.Replace(serviceFile, "maximum: 100", "maximum: 15", 1) + "model: db\nmaintenance_info: {version: 2.0.0}")
	running := ready(v1, sending(`{"disk":20}`))
	for _, c := range []struct {
		name                  string
		svc                   *service.Service
		version, want, detail string
	}{
		{"an instance moves to the target", v2, "2.0.0", "deploy", `small db/2.0.0 {"disk":20}`},
		{"the target's schema must accept the parameters", strict, "2.0.0", "not possible", "version 2.0.0 refuses parameters.disk"},
		{"a later version's schema has no say", strict, "1.5.0", "deploy", `small db/1.5.0 {"disk":20}`},
		{"the version must change", v1, "1.0.0", "not possible", "change nothing"},
		{"versions never go down", v2, "0.9.0", "not possible", "never go down"},
		{"the plan must be on offer", withoutSmall(), "2.0.0", "not possible", "not in the catalog"},
	} {
		t.Run(c.name, func(t *testing.T) {
			offered := c.svc.Catalog.Plans[0].Version()
			d, err := Upgrade(running, c.svc, targetOf(c.version), start)
			decided(t, d, err, c.want, c.detail)
			equal(t, offered, c.svc.Catalog.Plans[0].Version()) // services are shared
		})
	}
}

func TestARedeployGivesTheSameValuesANewEpoq(t *testing.T) {
	i := inState(Ready)
	d, err := Redeploy(i, v2, start)
	decided(t, d, err, "deploy", `small db/1.0.0 {"disk":10}`)
	equal(t, Updating, withRecord(i, d.Record).State(start))
	equal(t, "redeploy", d.Record.Last().Origin.String())
}

func TestRollback(t *testing.T) {
	running := ready(v1, sending(`{"disk":60}`))
	noted, grown := updated(running, v1, sending(`{"note":"a"}`)), updated(running, v1, Request{PlanID: "large"})
	undone := succeeded(withRecord(noted, must(Rollback(noted, v1, start)).Record))
	wasLinked := updated(ready(serviceAt("1.0.0", "layout: linked"), Request{}), v2, Request{Version: "2.0.0"})
	const original = `small db/1.0.0 {"disk":60}`
	for _, c := range []struct {
		name         string
		i            Instance
		want, detail string
	}{
		{"a change of parameters is undone", noted, "deploy", original},
		{"an upgrade is undone", updated(running, v2, Request{Version: "2.0.0"}), "deploy", original},
		{"a rename does not hide the change before it", updated(noted, v1, Request{Name: "new"}), "deploy", original},
		{"labels stay as they are", updated(noted, v1, sending(`{"x-osb-cmdb":"a"}`)), "deploy", `small db/1.0.0 {"disk":60,"x-osb-cmdb":"a"}`},
		{"there must be something to go back to", running, "not possible", "no previous values"},
		{"a rollback is not rolled back", undone, "not possible", "was a rollback"},
		{"a linked version has no copy to go back to", wasLinked, "not possible", "layout: pinned"},
		{"a change of plan is undone", grown, "deploy", original},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, err := Rollback(c.i, v2, start)
			decided(t, d, err, c.want, c.detail)
			if err == nil {
				equal(t, c.i.Record.Desired.Name, d.Record.Desired.Name)
			}
		})
	}
}

func TestRollbackVersion(t *testing.T) {
	upgraded := updated(inState(Ready), v2, Request{Version: "2.0.0"})
	undone := succeeded(withRecord(upgraded, must(RollbackVersion(upgraded, v2, start)).Record))
	for _, c := range []struct {
		name         string
		i            Instance
		want, detail string
	}{
		{"the tenant's later changes stay", updated(upgraded, v2, Request{PlanID: "medium", Parameters: object(`{"disk":20}`)}), "deploy", `medium db/1.0.0 {"disk":20}`},
		{"there must have been an upgrade", inState(Ready), "not possible", "no earlier pinned version"},
		{"an upgrade is undone only once", undone, "not possible", "no earlier pinned version"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, err := RollbackVersion(c.i, v2, start)
			decided(t, d, err, c.want, c.detail)
		})
	}
}

func TestAsIfReadyLeavesTheRealInstanceBusy(t *testing.T) {
	for _, state := range []State{Creating, Updating, Deleting} {
		i := inState(state)
		equal(t, Ready, i.AsIfReady().State(start))
		equal(t, i.Record.Desired, i.AsIfReady().Record.History.Succeeded())
		equal(t, state, i.State(start))
	}
}
