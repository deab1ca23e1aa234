package main

import (
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func TestTheOperatorIsToldWhatEndsTheRefusalOfAVersion(t *testing.T) {
	d := newDatabases(t)
	d.create("b", "{}")
	d.release()
	d.fails(simulator.Errand)
	d.rollout(1, "--wait")
	d.contains(d.ask(http.StatusUnprocessableEntity, http.MethodPatch, "b", `"maintenance_info":{"version":"1.1.0"}`), "ask them to upgrade the instance")
	d.contains(d.epoq(0, "rollout", "status"), "Tenants' upgrades to 1.1.0 are refused", "`epoq upgrade ID`, or you resume this rollout.")
}
