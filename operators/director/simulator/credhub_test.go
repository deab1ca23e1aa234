package simulator_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// token logs in at the UAA that CredHub names.
func (w world) token() func(*http.Request) {
	url, _ := w.send(http.MethodGet, w.CredHubURL()+"/info", "", func(*http.Request) {}).at("auth-server", "url").(string)
	token := ok(w.stockUAA(url).ClientCredentialsGrant())
	return func(r *http.Request) { r.Header.Set("Authorization", token.Type()+" "+token.Value()) }
}

func (w world) credHub() func(status int, method, path, body string) answer {
	token := w.token()
	return func(status int, method, path, body string) answer {
		w.t.Helper()
		return w.want(status, w.send(method, w.CredHubURL()+path, body, token))
	}
}

func TestCredHubData(t *testing.T) {
	w := start(t, simulator.Options{})
	call := w.credHub()
	call(404, "GET", "/api/v1/data?name=/c/b&current=true", "")
	call(400, "PUT", "/api/v1/data", `{"name":"/c/b","type":"json","value":"text"}`)
	call(400, "PUT", "/api/v1/data", `{"name":"/c//b","type":"value","value":"text"}`)
	id := call(200, "PUT", "/api/v1/data", `{"name":"c/b","type":"json","value":{"n":9007199254740993}}`).at("id")
	call(400, "PUT", "/api/v1/data", `{"name":"/c/b","type":"value","value":"text"}`)

	if a := call(200, "GET", "/api/v1/data?name=/c/b&current=true", ""); a.at("data", "id") != id || !strings.Contains(a.body, "9007199254740993") {
		t.Errorf("by name: %s", a.body)
	}
	if a := call(200, "GET", fmt.Sprint("/api/v1/data/", id), ""); a.at("name") != "/c/b" {
		t.Errorf("by id: %s", a.body)
	}
	w.mustDeploy("{name: a, variables: [{name: p, type: password}], n: n((/c/b.n)), properties: {p: ((p))}}")
	if a := call(200, "GET", "/api/v1/data?name=/simulator/a/p", ""); a.at("data", "value") != w.Resolved("a")["properties"].(map[string]any)["p"] || w.Resolved("a")["n"] != "n9007199254740993" {
		t.Errorf("CredHub has %s and the deployment %v", a.body, w.Resolved("a"))
	}

	w.ForbidCredentialDeletes(true)
	call(404, "DELETE", "/api/v1/data?name=/c/b", "")
	w.ForbidCredentialDeletes(false)
	call(204, "DELETE", "/api/v1/data?name=/c/b", "")
	call(404, "DELETE", "/api/v1/data?name=/c/b", "")
	if got := w.CredentialNames(); !slices.Equal(got, []string{"/simulator/a/p"}) {
		t.Errorf("names = %v", got)
	}
	w.RevokeTokens()
	call(401, "GET", "/api/v1/data?name=/simulator/a/p", "")
}

func TestCredHubPermissions(t *testing.T) {
	w := start(t, simulator.Options{})
	call := w.credHub()
	w.SetCredential("/c/b", "value", "text")
	const read = `{"path":"/c/b","actor":"mtls-app:1","operations":["read"]}`
	call(400, "POST", "/api/v2/permissions", strings.Replace(read, "read", "peek", 1))
	id := call(201, "POST", "/api/v2/permissions", read).at("uuid")
	byID := fmt.Sprint("/api/v2/permissions/", id)
	call(409, "POST", "/api/v2/permissions", read)
	call(404, "GET", "/api/v2/permissions?path=/c/b&actor=mtls-app:2", "")
	if a := call(200, "GET", "/api/v2/permissions?path=/c/b&actor=mtls-app:1", ""); a.at("uuid") != id {
		t.Errorf("found %s", a.body)
	}
	call(200, "PUT", byID, strings.Replace(read, "read", "write", 1))
	if got := w.Permissions(); len(got) != 1 || !slices.Equal(got[0].Operations, []string{"write"}) {
		t.Errorf("permissions = %v", got)
	}
	call(200, "DELETE", byID, "")
	call(404, "DELETE", byID, "")
}
