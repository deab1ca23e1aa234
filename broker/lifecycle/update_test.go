package lifecycle

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/templates/service"
)

func TestUpdate(t *testing.T) {
	running, large := inState(Ready), ready(v1, Request{PlanID: "large"})
	labelled := ready(v1, sending(`{"disk":20,"note":"a","x-osb-cmdb":{"team":"a"}}`))
	child := succeeded(newChild(children, Request{}))
	for _, c := range []struct {
		name         string
		i            Instance
		svc          *service.Service
		req          Request
		want, detail string
	}{
		{"an absent instance is not found", Instance{}, v1, Request{}, "not found", "does not exist"},
		{"a failed create is not found", inState(CreateFailed), v1, Request{}, "not found", "creating it failed"},
		{"a deleted instance is not found", inState(Deleted), v1, Request{}, "not found", "does not exist"},
		{"a create must finish first", inState(Creating), v1, Request{}, "busy", "creating"},
		{"a delete must finish first", inState(Deleting), v1, Request{}, "busy", "deleting"},
		{"a repeat joins the running update", inState(Updating), v1, sending(`{"disk":20}`), "same operation", ""},
		{"another update must wait", inState(Updating), v1, sending(`{"disk":30}`), "busy", "updating"},
		{"any update revives a failed delete", inState(DeleteFailed), v1, Request{}, "deploy", `small db/1.0.0 {"disk":10}`},
		{"a failed delete that is still claimed must end first", reported(inState(DeleteFailed), completion.InProgress), v1, Request{}, "busy", "deleting"},
		{"the service must be the instance's", running, v1, Request{ServiceID: "other"}, "invalid", "another service"},
		{"the service must not have lost its model", running, hosted, Request{}, "not possible", "gained or lost its model"},

		{"no change means no deploy", labelled, v1, sending(`{"disk":20}`), "unchanged", ""},
		{"choosing the default is only recorded", running, v1, sending(`{"disk":10}`), "noted", `small db/1.0.0 {"disk":10}`},
		{"a new name is deployed", running, v1, Request{Name: "new"}, "deploy", ""},
		{"a name first heard with a version is no rename", running, v1, Request{Name: "new", Version: "1.0.0"}, "unchanged", ""},
		{"other context is only recorded", running, v1, Request{Context: object(`{"a":"b"}`)}, "noted", ""},

		{"absent keys stay, null removes and objects merge", labelled, v1, sending(`{"note":null,"x-osb-cmdb":{"cost":"b"}}`), "deploy", `small db/1.0.0 {"disk":20,"x-osb-cmdb":{"cost":"b","team":"a"}}`},
		{"the update schema judges what was sent", running, v1, sending(`{"zone":"west"}`), "invalid", "parameters.zone"},
		{"the create schema judges the result", running, v1, sending(`{"disk":101}`), "invalid", "parameters.disk"},
		{"no label can be removed", labelled, v1, sending(`{"x-osb-cmdb":{"team":null}}`), "invalid", "cannot be removed"},
		{"a child may repeat its parent", child, children, sending(`{"parentReference":"one"}`), "unchanged", ""},
		{"a child cannot change its parent", child, children, sending(`{"parentReference":"two"}`), "invalid", "cannot change"},
		{"a child cannot name an alias", child, children, sending(`{"parentAlias":"a"}`), "invalid", "parentAlias"},

		{"the plan must exist", running, v1, Request{PlanID: "huge"}, "invalid", "no plan"},
		{"a plan change brings the plan's version", running, v2, Request{PlanID: "medium"}, "deploy", `medium db/2.0.0 {"disk":10}`},
		{"a plan change never lowers the version", ready(v2, Request{}), v1, Request{PlanID: "medium"}, "deploy", `medium db/2.0.0 {"disk":10}`},
		{"an old default yields to the new plan", running, v1, Request{PlanID: "large"}, "deploy", `large db/1.0.0 {"disk":50}`},
		{"a tenant's value does not yield", labelled, v1, Request{PlanID: "large"}, "invalid", "parameters.disk"},
		{"a rejected change names the allowed plans", large, v1, Request{PlanID: "small"}, "not possible", "allowed from large: medium."},
		{"the platform's stale plan asks for no change", large, v1, Request{PlanID: "small", PreviousPlanID: "small"}, "noted", ""},
		{"a withdrawn plan allows a rename", running, withoutSmall(), Request{PlanID: "small", Name: "new"}, "deploy", ""},
		{"a withdrawn plan takes no parameters", running, withoutSmall(), sending(`{"disk":20}`), "invalid", "no longer offered"},

		{"nothing upgrades silently", running, v2, sending(`{"disk":20}`), "deploy", `small db/1.0.0 {"disk":20}`},
		{"the catalog's version upgrades", running, v2, Request{Version: "2.0.0"}, "deploy", `small db/2.0.0 {"disk":10}`},
		{"the platform's stale version asks for no change", running, v2, Request{Version: "0.9.0", PreviousVersion: "0.9.0"}, "unchanged", ""},
		{"any other version is refused", running, v2, Request{Version: "3.0.0"}, "version conflict", "has version 2.0.0"},
		{"versions never go down", ready(v2, Request{}), v1, Request{Version: "1.0.0"}, "version conflict", "never go down"},
	} {
		t.Run(c.name, func(t *testing.T) {
			before := string(must(json.Marshal(c.i.Record)))
			d, err := Update(c.i, c.svc, patch(c.req), start)
			decided(t, d, err, c.want, c.detail)
			equal(t, before, string(must(json.Marshal(c.i.Record)))) // records are shared
		})
	}
}

func TestAnUpdateKeepsTheContextThatItLeavesOut(t *testing.T) {
	i := ready(v1, Request{Context: object(`{"a":"old","b":"old"}`)})
	equal(t, object(`{"a":"old","b":"new"}`), updating(i, v1, Request{Context: object(`{"b":"new"}`)}).Record.Context)
}

func TestARejectedPlanChangeIsFinal(t *testing.T) {
	_, err := Update(ready(v1, Request{PlanID: "large"}), v1, patch(Request{PlanID: "small"}), start)
	var refusal *Refusal
	equal(t, true, errors.As(err, &refusal) && refusal.Final)
}

// No row says which parameters an update or a redeploy starts from when the
// failed update changed them: going back to the old ones can harm an instance.
func TestAfterAFailedUpdate(t *testing.T) {
	running := ready(v1, sending(`{"disk":60}`))
	upgrade := failed(updating(running, v2, Request{Version: "2.0.0"}))
	growth := failed(updating(running, v1, Request{PlanID: "large"}))
	resize := failed(updating(running, v1, sending(`{"disk":80}`)))
	untouched := failed(updating(running, v1, sending(`{"disk":80}`)))
	untouched.Actual.Report = completion.Report{Epoq: untouched.Record.Desired.Epoq, Action: completion.Deploy, State: completion.Failed, Extent: completion.Unchanged}
	applied := failed(updating(running, v1, sending(`{"disk":80}`)))
	applied.Actual.Applied = applied.Record.Desired.Epoq
	type decide func(Instance) (Decision, error)
	update := func(req Request) decide {
		return func(i Instance) (Decision, error) { return Update(i, v2, patch(req), start) }
	}
	rollOut := func(version string) decide {
		return func(i Instance) (Decision, error) { return Upgrade(i, v2, targetOf(version), start) }
	}
	provision := func(i Instance) (Decision, error) { return Provision(i, v2, put(sending(`{"disk":60}`)), start) }
	deprovision := func(i Instance) (Decision, error) { return Deprovision(i, v2, patch(Request{}), false, start) }
	redeploy := func(i Instance) (Decision, error) { return Redeploy(i, v2, start) }
	rollback := func(i Instance) (Decision, error) { return Rollback(i, v2, start) }
	rollbackVersion := func(i Instance) (Decision, error) { return RollbackVersion(i, v2, start) }
	for _, c := range []struct {
		name         string
		i            Instance
		decide       decide
		want, detail string
	}{
		{"the create may be repeated", upgrade, provision, "unchanged", ""},
		{"the instance may be deleted", upgrade, deprovision, "delete", ""},
		{"the same update is tried again", resize, update(sending(`{"disk":80}`)), "deploy", `small db/1.0.0 {"disk":80}`},
		{"an update keeps the attempted version", upgrade, update(Request{}), "deploy", `small db/2.0.0 {"disk":60}`},
		{"an update keeps a plan with no way back", growth, update(Request{}), "deploy", `large db/1.0.0 {"disk":60}`},
		{"a redeploy keeps the attempted version", upgrade, redeploy, "deploy", `small db/2.0.0 {"disk":60}`},
		{"a rollout stays above the attempted version", upgrade, rollOut("1.5.0"), "not possible", "never go down"},
		{"a redeploy tries the failed change again", resize, redeploy, "deploy", `small db/1.0.0 {"disk":80}`},
		{"a rollout leaves parameters that are not known", resize, rollOut("2.0.0"), "not possible", "partly applied"},
		{"a rollout keeps what a failed change applied", applied, rollOut("2.0.0"), "deploy", `small db/2.0.0 {"disk":80}`},
		{"a rollout ignores what changed nothing", untouched, rollOut("2.0.0"), "deploy", `small db/2.0.0 {"disk":60}`},
		{"an update keeps what a failed change applied", applied, update(Request{Name: "new"}), "deploy", `small db/1.0.0 {"disk":80}`},
		{"a rollback undoes the failed change", resize, rollback, "deploy", `small db/1.0.0 {"disk":60}`},
		{"a rollback of the version undoes a failed upgrade", upgrade, rollbackVersion, "deploy", `small db/1.0.0 {"disk":60}`},
		{"a superseded instance goes on from its marker", superseded(running), update(Request{}), "deploy", `medium db/2.0.0 {"disk":70}`},
		{"a superseded instance is not upgraded", superseded(running), rollOut("2.0.0"), "not possible", "never asked for"},
		{"a superseded instance is not rolled back", superseded(running), rollback, "not possible", "never asked for"},
	} {
		t.Run(c.name, func(t *testing.T) {
			equal(t, UpdateFailed, c.i.State(start))
			d, err := c.decide(c.i)
			decided(t, d, err, c.want, c.detail)
		})
	}
	t.Run("the instance stays usable", func(t *testing.T) {
		refused(t, errors.Join(Fetch(UpdateFailed), Bind(UpdateFailed), Unbind(UpdateFailed)), "", "")
	})
}

func TestRulesOrderValues(t *testing.T) {
	for _, c := range []struct {
		rule     service.Rule
		from, to string
		want     bool
	}{
		{service.OnlyIncrease, `9`, `10`, true},
		{service.OnlyIncrease, `10`, `9.5`, false},
		{service.OnlyIncrease, `9007199254740993`, `9007199254740992`, false},
		{service.OnlyIncrease, `"9.6"`, `"15"`, true},
		{service.OnlyIncrease, `"1.10"`, `"1.9"`, false},
		{service.OnlyIncrease, `null`, `1`, true},
		{service.OnlyIncrease, `1`, `null`, false},
		{service.OnlyIncrease, `1`, `"2"`, false},
		{service.OnlyIncrease, `"small"`, `"tall"`, false},
		{service.OnlyIncrease, `"small"`, `"small"`, true},
		{service.OnlyIncrease, `"9GB"`, `"1TB"`, true},
		{service.OnlyIncrease, `"1TB"`, `"9GB"`, false},
		{service.OnlyIncrease, `"512mb"`, `"2 gb"`, true},
		{service.OnlyIncrease, `"900Mi"`, `"1.5Gi"`, true},
		{service.OnlyIncrease, `"10G"`, `"9G"`, false},
		{service.OnlyIncrease, `"1GB"`, `"1024MB"`, true},
		{service.OnlyIncrease, `"1GB"`, `"1GiB"`, true},
		{service.OnlyIncrease, `"1GiB"`, `"1GB"`, false},
		{service.OnlyIncrease, `"1GB"`, `"1000MB"`, false},
		{service.OnlyIncrease, `"1GB"`, `"1010MB"`, false},
		{service.OnlyIncrease, `"1GB"`, `"1,5GB"`, false},
		{service.OnlyIncrease, `"512B"`, `"1k"`, true},
		{service.OnlyIncrease, `"1GB"`, `"2048"`, false},
		{service.OnlyIncrease, `"36h"`, `"2d"`, true},
		{service.OnlyIncrease, `"1w"`, `"6d"`, false},
		{service.OnlyIncrease, `"90m"`, `"2h"`, true},
		{service.OnlyIncrease, `"9%"`, `"10%"`, true},
		{service.OnlyIncrease, `"500 iops"`, `"90 iops"`, false},
		{service.OnlyIncrease, `"1GB"`, `"2h"`, false},
		{service.Immutable, `{"a":[1]}`, `{"a":[1]}`, true},
		{service.Immutable, `1`, `2`, false},
		{service.Immutable, `null`, `1`, false},
	} {
		values := object(`{"from":` + c.from + `,"to":` + c.to + `}`)
		if got := allows(c.rule, values["from"], values["to"]); got != c.want {
			t.Errorf("%s from %s to %s: got %t", c.rule, c.from, c.to, got)
		}
	}
}
