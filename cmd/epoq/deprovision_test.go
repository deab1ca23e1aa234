package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestTheExampleShellLoopHasTheNestedBrokerDeprovisioned(t *testing.T) {
	in, script := withShellLoop(t)
	var before atomic.Value // what bosh had been asked for when the DELETE came
	nested := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			calls, err := os.ReadFile(filepath.Join(in.dir, "director/calls"))
			before.Store(fmt.Sprint(string(calls), err))
		}
		fmt.Fprint(w, "{}")
	}))
	t.Cleanup(nested.Close)
	in.commit("templates", func() {
		in.edit("templates/services/redis.yml", "catalog:", fmt.Sprintf("nested_broker: {url: \"%s/((deployment_name))\", service_id: s, plan_id: p}\ncatalog:", nested.URL))
		in.write("templates/services/redis.yml", withoutKey(in.read("templates/services/redis.yml"), "credentials"))
	})
	in.write("epoq.yml", in.read("epoq.yml")+"nested_brokers: {redis: {username: u, password: p}}\n")
	broker := in.serve()
	broker.create("a")
	in.run(0, script)
	broker.ends("a", "succeeded")
	broker.delete("a")
	in.eventually("the delete is pending", func() bool { return strings.Contains(in.epoq(0, "pending"), "delete (deprovision)") })
	in.contains(in.epoq(1, "pending", "--json"), "[]", "--does deprovision")

	in.run(0, script)
	broker.ends("a", "succeeded")
	calls := fmt.Sprint(before.Load())
	if !strings.Contains(calls, "run-errand backup") || strings.Contains(calls, "delete-deployment") {
		t.Errorf("before the nested broker's DELETE, bosh was asked for:\n%s", calls)
	}
}

// withoutKey removes a top-level key from YAML.
func withoutKey(text, key string) string {
	var kept strings.Builder
	inside := false
	for line := range strings.Lines(text) {
		inside = strings.HasPrefix(line, key+":") || inside && strings.HasPrefix(line, " ")
		if !inside {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
