package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

const onDemandConfig = `bosh: {url: %q, root_ca_cert: %q, authentication: {uaa: {client_credentials: {client_id: %q, client_secret: %q}}}}
service_deployment: {releases: [{name: redis, version: 15.3.5}], stemcells: [{os: ubuntu-jammy, version: "1.719"}]}
service_catalog:
  id: cache-service
  service_name: cache
  service_description: A cache
  plans:
  - {plan_id: one-id, name: one, description: One node, instance_groups: [{name: redis, instances: 1, vm_type: small}]}
`

const onDemandManifest = `name: service-instance_%[1]s
releases: [{name: redis, version: 15.3.5}]
stemcells: [{alias: only, os: ubuntu-jammy, version: "1.719"}]
instance_groups:
- {name: redis, instances: 1, vm_type: small, stemcell: only, jobs: [{name: redis, release: redis, properties: {password: %[1]s-SECRET, clients: %[2]d}}]}
`

// TestTakingOverFromTheOnDemandBroker follows the guide, with another CI as the pipeline.
func TestTakingOverFromTheOnDemandBroker(t *testing.T) {
	in := newInstallation(t)
	d := in.withDirector()
	in.withCredHubOf(d)
	for n, id := range []string{"first", "second"} {
		in.must(d.SetManifest("service-instance_"+id, fmt.Sprintf(onDemandManifest, id, 10+n)))
	}
	in.write("broker.yml", fmt.Sprintf(onDemandConfig, d.URL(), d.CACert(), d.Client(), d.ClientSecret()))
	said := in.epoq(0, "import", "odb", "broker.yml", "--out", "imported")
	in.contains(said, "drafted from 2 deployments", "epoq adopt --service cache --dry-run")
	in.contains(in.epoq(1, "import", "odb", "broker.yml", "--out", "imported"), "exists already")
	in.commit("templates", func() {
		in.must(os.CopyFS(filepath.Join(in.dir, "templates"), os.DirFS(filepath.Join(in.dir, "imported"))))
	})
	in.contains(in.epoq(1, "adopt", "--service", "cache"), "name them, with --plan, --org and --space")

	cf := foundation.Start(foundation.Options{})
	t.Cleanup(cf.Close)
	in.write("cf-ca.pem", cf.CACert())
	in.write("epoq.yml", in.read("epoq.yml")+
		fmt.Sprintf("cloud_foundry: {default: {api: %q, ca_cert: cf-ca.pem, client: %q, client_secret: %q, broker_name: odb}}\n", cf.URL(), cf.Client(), cf.ClientSecret()))
	p := in.serve()
	address, err := url.Parse(p.url)
	in.must(err)
	// The other broker has the same catalog, and has made each instance at once.
	odb := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == "catalog" {
			httputil.NewSingleHostReverseProxy(address).ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "{}")
	}))
	t.Cleanup(odb.Close)
	in.epoq(0, "register", "--url", odb.URL)
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	for _, id := range []string{"first", "second"} {
		in.must(cf.Create(ctx, foundation.Instance{GUID: id, Name: "my-" + id, Offering: "cache", Plan: "one"}, nil))
	}
	in.must(d.SetManifest("service-instance_others", fmt.Sprintf(onDemandManifest, "others", 10)))

	said += in.epoq(0, "adopt", "--service", "cache", "--dry-run")
	in.contains(said, "service-instance_others: skipped", "service-instance_second: can be adopted; plan one; parameters clients=11; into CredHub redis_password.")
	in.contains(in.epoq(1, "adopt", "--service", "cache", "service-instance_first", "--org", "another"), "not what --org says")
	said += in.epoq(0, "adopt", "--service", "cache", "--json")
	in.contains(said, `"outcome": "adopted"`)
	in.epoq(0, "register", "--url", p.url, "--force")
	in.contains(in.epoq(0, "doctor"), "agree")
	in.contains(in.epoq(0, "instances"), "my-second", "ready")

	mustEqual(t, "the director's tasks", 2, len(d.Tasks()))
	for _, task := range d.Tasks() {
		mustEqual(t, "a task that changes nothing", [2]any{simulator.Deploy, false}, [2]any{task.Kind, task.Updated})
	}
	for _, repository := range []string{"templates.git", "secrets.git"} {
		said += in.git(repository, "cat-file", "--batch", "--batch-all-objects")
	}
	if strings.Contains(said+p.printed(), "SECRET") {
		t.Error("a password is in git, a log or the terminal")
	}
}
