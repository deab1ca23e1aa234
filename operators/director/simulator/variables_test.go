package simulator_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

func (w world) property() string {
	return fmt.Sprint(w.Resolved("a")["properties"].(map[string]any)["p"])
}

func TestVersionsThatADeploymentLists(t *testing.T) {
	w := start(t, simulator.Options{})
	const manifest = "{name: a, variables: [{name: p, type: password}], properties: {p: ((p))}}"
	w.mustDeploy(manifest)
	running := w.property()
	lists := func(after string, want int) {
		t.Helper()
		if a := w.director(http.MethodGet, "/deployments/a/variables", "", ""); strings.Count(a.body, `"id"`) != want {
			t.Errorf("after %s: %s, want %d versions", after, a.body, want)
		}
	}
	w.SetCredential("/simulator/a/p", "password", "second")
	w.must(w.DryRun("a"))
	lists("a dry run", 2)
	if a := w.director(http.MethodGet, "/tasks/2", "", ""); a.at("description") != "create deployment (dry run)" || w.property() != running {
		t.Errorf("task = %s, running = %s", a.body, w.property())
	}
	w.SetCredential("/simulator/a/p", "password", "third")
	w.deploy(strings.Replace(manifest, "((p))", "((p)), q: ((missing))", 1))
	lists("a missing variable", 3)
	w.ReimportCredentials()
	w.Inject(simulator.Fault{At: simulator.Render, Times: 1, Reason: "bad template"})
	w.deploy(manifest)
	lists("an import and a bad template", 4)
	w.mustDeploy(manifest)
	lists("a success", 1)
	w.SetScopes("bosh.read")
	w.want(http.StatusUnauthorized, w.director(http.MethodGet, "/deployments/a/variables", "", ""))
}

func TestAVariableThatWaitsForAStemcell(t *testing.T) {
	w := start(t, simulator.Options{})
	const manifest = `{name: a, stemcells: [{os: ubuntu-jammy, version: '%s'}], properties: {p: ((p))},
  variables: [{name: p, type: password, update: {strategy: on-stemcell-change}}]}`
	for n, step := range []struct{ query, stemcell, want string }{
		{"", "1.9", "0"}, {"", "1.9", "0"}, {"?force_latest_variables=true", "1.9", "2"}, {"", "2.5", "3"},
	} {
		w.SetCredential("/simulator/a/p", "password", fmt.Sprint(n))
		w.run(http.MethodPost, "/deployments"+step.query, "text/yaml", fmt.Sprintf(manifest, step.stemcell))
		if got := w.property(); got != step.want {
			t.Errorf("step %d: version %s, want %s", n, got, step.want)
		}
	}
}

func TestNewOptionsOfACertificate(t *testing.T) {
	w := start(t, simulator.Options{})
	const manifest = `{name: a, features: {converge_variables: %t}, properties: {p: ((tls.certificate))}, variables: [
  {name: ca, type: certificate, options: {is_ca: true, common_name: %s}},
  {name: tls, type: certificate, %s}]}`
	var last string
	for _, step := range []struct {
		converge bool
		ca, keys string
		issued   bool
	}{
		{false, "ca", "options: {ca: ca, common_name: a}", true},
		{false, "ca", "options: {ca: ca, common_name: b}", false},
		{false, "ca", "options: {ca: ca, common_name: b}, update_mode: converge", true},
		{false, "ca", "options: {ca: ca, common_name: b, duration: 9}, update_mode: converge", false},
		{true, "ca", "options: {ca: ca, common_name: c}, update_mode: no-overwrite", false},
		{true, "other", "options: {ca: ca, common_name: b}", true},
		{false, "other", "options: {ca: ca, common_name: b}, update_mode: overwrite", true},
	} {
		w.mustDeploy(fmt.Sprintf(manifest, step.converge, step.ca, step.keys))
		if issued := w.property() != last; issued != step.issued {
			t.Errorf("%+v: issued = %t", step, issued)
		}
		last = w.property()
	}
}

func TestUAADecodesTheSecret(t *testing.T) {
	const secret = "a+b%2F"
	for _, legacy := range []bool{false, true} {
		t.Run(fmt.Sprint("legacy ", legacy), func(t *testing.T) {
			w := start(t, simulator.Options{UAA: true, ClientSecret: secret, LegacyUAA: legacy})
			uaa := w.director(http.MethodGet, "/info", "", "").at("user_authentication", "options", "url").(string)
			logsIn := func(sent, encoded string) bool {
				return w.send(http.MethodPost, uaa+"/oauth/token", "grant_type=client_credentials", func(r *http.Request) {
					r.SetBasicAuth(w.Client(), sent)
					r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
					r.Header.Set("X-CF-ENCODED-CREDENTIALS", encoded)
				}).status == http.StatusOK
			}
			got := [3]bool{logsIn(secret, ""), logsIn(url.QueryEscape(secret), ""), logsIn(url.QueryEscape(secret), "true")}
			if want := [3]bool{legacy, !legacy, true}; got != want {
				t.Errorf("raw, escaped, and escaped with the header: %v, want %v", got, want)
			}
		})
	}
}
