package main

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestABindGetsTheRunningPasswordOrNone(t *testing.T) {
	d := newDatabases(t)
	d.withCredHub()
	d.upgrade("1.0.1")
	bindings := 0
	bind := func(want int) string {
		t.Helper()
		bindings++
		return d.ask(want, http.MethodPut, fmt.Sprint("a/service_bindings/b", bindings), `"plan_id":"small"`)
	}
	regenerate := func(value string) {
		d.director.SetCredential("/"+d.director.Name()+"/p_a/admin_password", "password", value)
	}
	// refused checks the tenant's answer and doctor's finding, and follows the advice.
	refused := func(answer, problem, newest string, flags ...string) {
		t.Helper()
		d.contains(bind(http.StatusUnprocessableEntity), answer)
		d.contains(d.epoq(1, "doctor"), "p_a: credentials: ", problem, "`epoq redeploy a`")
		d.repair("redeploy", flags...)
		d.contains(bind(http.StatusCreated), `"admin":"`+newest+`"`)
	}

	running := bind(http.StatusCreated)
	regenerate("second")
	d.must(d.director.DryRun("p_a"))
	mustEqual(t, "a binding after a dry run", running, bind(http.StatusCreated))
	d.epoq(0, "doctor")
	regenerate("third")
	d.fails(simulator.Render)
	d.update(`{"connections":70}`, `"failed"`)
	mustEqual(t, "a binding after a failure in rendering", running, bind(http.StatusCreated))
	d.repair("redeploy")

	regenerate("fourth")
	d.must(d.director.FailDeploy("p_a", d.director.Manifest("p_a")))
	d.must(d.director.DryRun("p_a"))
	refused("which of them work is not known", "several values", "fourth", "--overwrite-drift", "--force") // the deploy by hand may have grown the disk
	regenerate("fifth")
	d.must(d.director.DryRun("p_a"))
	d.contains(bind(http.StatusCreated), `"admin":"fourth"`)

	d.director.ReimportCredentials()
	refused("CredHub does not have the version", "export and import", "fifth")
	d.epoq(0, "doctor")

	d.director.SetScopes("bosh.read")
	d.director.RevokeTokens()
	d.contains(bind(http.StatusUnprocessableEntity), "lacks the scope")
	d.contains(d.epoq(1, "doctor"), "scope: Binds fail", "bosh.admin", "[bosh.read]")
	d.contains(d.epoq(0, "check"), "bindings will be refused", "bosh.admin")
}
