package main

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// The tests in this file follow docs/guides/rotating-secrets.md.

func TestRotatingAPassword(t *testing.T) {
	d := newDatabases(t)
	d.withCredHub()
	d.upgrade("1.0.1")
	path, bindings := "/"+d.director.Name()+"/p_a/admin_password", 0
	bind := func(want int) string {
		t.Helper()
		bindings++
		return d.ask(want, http.MethodPut, fmt.Sprint("a/service_bindings/b", bindings), `"plan_id":"small"`)
	}
	first := bind(http.StatusCreated)
	d.director.SetCredential(path, "password", "second")
	mustEqual(t, "a binding before the deploy", first, bind(http.StatusCreated))

	d.fails(simulator.Compile)
	d.update(`{"connections":70}`, `"failed"`)
	mustEqual(t, "a binding after a deploy that changed nothing", first, bind(http.StatusCreated))
	d.fails(simulator.Deploy)
	d.update(`{"connections":70}`, `"failed"`)
	d.contains(bind(http.StatusUnprocessableEntity), "which of them work is not known")

	d.repair("redeploy")
	d.contains(bind(http.StatusCreated), `"admin":"second"`)
	d.director.SetCredential(path, "password", "third")
	d.rollout(0, "--redeploy", "--wait")
	d.contains(bind(http.StatusCreated), `"admin":"third"`)
}

func TestRotatingACertificateAuthority(t *testing.T) {
	d := newDatabases(t)
	d.withCredHub()
	version := 1
	// release changes the credentials from one text to another, and the model by pairs.
	release := func(from, to string, edits ...string) {
		d.commit("templates", func() {
			d.edit(postgresService, fmt.Sprint("version: 1.0.", version), fmt.Sprint("version: 1.0.", version+1), from, to)
			d.edit(postgresModel, edits...)
		})
		version++
		d.rollout(0, "--wait")
	}
	// bind returns the authorities that a new binding trusts.
	bind := func() *x509.CertPool {
		var binding struct{ Credentials struct{ CA string } }
		d.must(json.Unmarshal([]byte(d.ask(http.StatusCreated, http.MethodPut, fmt.Sprint("a/service_bindings/b", version), `"plan_id":"small"`)), &binding))
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(binding.Credentials.CA))
		return roots
	}
	connects := func(roots *x509.CertPool) bool {
		properties, _ := d.director.Resolved("p_a")["properties"].(map[string]any)
		block, _ := pem.Decode(fmt.Append(nil, properties["served"]))
		served, err := x509.ParseCertificate(block.Bytes)
		d.must(err)
		_, err = served.Verify(x509.VerifyOptions{Roots: roots})
		return err == nil
	}
	const (
		authority = "{name: ca_%d, type: certificate, options: {is_ca: true, common_name: ca-%[1]d}}, "
		leaf      = "{name: tls_%d, type: certificate, options: {ca: ca_%[1]d, common_name: db}}, "
	)
	first := fmt.Sprintf(authority, 1) + fmt.Sprintf(leaf, 1)
	release("credentials: {", "credentials: {ca: ((ca_1.certificate)), ",
		"variables: [", "properties: {served: ((tls_1.certificate)), trusted: ((ca_1.certificate))}\nvariables: ["+first)
	old := bind()

	const one, two = "((ca_1.certificate))", "((ca_1.certificate))((ca_2.certificate))"
	release(one, two, one, two, first, first+fmt.Sprintf(authority, 2))
	both := bind()
	mustEqual(t, "who connects while both are trusted", [2]bool{true, true}, [2]bool{connects(old), connects(both)})

	release("", "", "tls_1.certificate", "tls_2.certificate", "{name: admin_password", fmt.Sprintf(leaf, 2)+"{name: admin_password")
	release(one, "", one, "", first, "")
	fresh := bind()
	mustEqual(t, "who connects in the end", [3]bool{false, true, true}, [3]bool{connects(old), connects(both), connects(fresh)})
}
