package main

import (
	"net/http"
	"testing"
)

func TestARenameDoesNotDeployAPasswordThatWaits(t *testing.T) {
	d := newDatabases(t)
	d.commit("templates", func() { d.git("templates", "rm", "coab-depls/postgres/template/name-operators.yml") })
	d.release()
	d.upgrade("1.1.0")
	d.director.SetCredential("/simulator/p_a/admin_password", "password", "the-next-password")

	d.untouched(func() {
		d.ask(http.StatusOK, http.MethodPatch, "a", `"context":{"platform":"cloudfoundry","instance_name":"carts"}`)
		d.contains(d.epoq(0, "show", "a"), "carts")
		d.contains(d.epoq(0, "doctor"), "agree")
	})
	d.update(`{"connections":70}`, `"succeeded"`)
	d.runs("name: carts")
}
