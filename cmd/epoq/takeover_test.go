package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/operators/director"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

const (
	coabBranch  = "feature-cache-instances"
	coabUpgrade = `"maintenance_info":{"version":"2.0.0"}`
	coabCreate  = `"plan_id":"plan-small","organization_guid":"o1","space_guid":"s1"`
)

// A takeover is a COAB installation whose manifest has been imported. The test plays COA.
//
// The paths and links that it expects were compared once with those of COAB's TemplatesGenerator at
// ccc610b3. COAB's commit subjects and push order, and COA's triggers, come from reading their source.
type takeover struct {
	*installation
	director *simulator.Director
	broker   *process
}

// newTakeover starts Epoq on what COAB has left of the given instances.
func newTakeover(t *testing.T, ids ...string) *takeover {
	w := &takeover{installation: newDirectory(t)}
	var err error
	w.director, err = simulator.Start(simulator.Options{})
	w.must(err)
	t.Cleanup(w.director.Close)
	w.importCOAB(0, ".", "https://cache.example.com", w.director.BrokerURL())
	w.edit("epoq.yml", "auth:", "listen: 127.0.0.1:0\nauth:", "  root:", "  poll_interval: 100ms\n  root:", "# ca_cert:", "ca_cert:")
	w.serveGit()
	w.write("nested-brokers-ca.pem", w.director.CACert())
	w.env = []string{"PLATFORM_PASSWORD=" + password, "NESTED_BROKER_PASSWORD=" + w.director.BrokerPassword()}
	w.coabRepositories()
	if len(ids) > 0 {
		w.commit("secrets", func() {
			for _, id := range ids {
				w.writeCOABInstance(id)
			}
		})
		w.git("templates", "add", "coab-depls/c_*")
		w.git("templates", "commit", "--message", "Cache broker: create instances")
		w.git("templates", "push", "../templates.git", "HEAD:refs/heads/"+coabBranch)
	}
	w.broker = w.serve()
	return w
}

// writeCOABInstance writes an instance to the working copies as COAB and COA would have, in
// the state that its id starts with.
func (w *takeover) writeCOABInstance(id string) {
	vars, manifest := w.coabFixture("coab-vars.yml", "ID", id), w.coabFixture("deployed.yml", "ID", id)
	state, _, _ := strings.Cut(id, "-")
	switch state {
	case "unmarked":
		manifest = "name: c_" + id + "\n"
	case "ancient":
		vars, manifest = "deployment_name: c_"+id+"\n", "name: c_"+id+"\n"
	case "mismatch":
		vars, manifest = strings.Replace(vars, "size: 1", "size: 7", 1), strings.Replace(manifest, "  maintenance_info:\n    version: 1.0.0\n", "", 1)
	case "undeployed":
		manifest = ""
	}
	secrets, dir := "secrets/coab-depls/c_"+id+"/", "templates/coab-depls/c_"+id+"/"
	if manifest != "" {
		w.write(secrets+"c_"+id+".yml", manifest)
	}
	if state == "deleted" {
		return
	} else if state != "disabled" {
		w.write(secrets+"enable-deployment.yml", "---\n")
	}
	w.write(dir+"template/coab-vars.yml", vars)
	for line := range strings.Lines(w.coabFixture("links.txt", "c_new", "c_"+id)) {
		name, target, _ := strings.Cut(strings.TrimSpace(line), " ")
		w.must(os.MkdirAll(filepath.Join(w.dir, dir, path.Dir(name)), 0o755))
		w.must(os.Symlink(target, filepath.Join(w.dir, dir, name)))
	}
}

// startNestedBroker starts the broker inside a deployment, which then has the instance or not.
func (w *takeover) startNestedBroker(id string, provisioned bool) {
	d := w.director
	client, err := director.New(director.Options{URL: d.URL(), CACert: d.CACert(), Client: d.Client(), ClientSecret: d.ClientSecret()})
	w.must(err)
	_, err = client.Deploy(w.t.Context(), "", []byte("name: c_"+id+"\n"))
	w.must(err)
	w.eventually("the director has deployed", func() bool { return d.Tasks()[len(d.Tasks())-1].State == "done" })
	if !provisioned {
		return
	}
	request, err := http.NewRequest(http.MethodPut, d.BrokerURL()+"/c_"+id+"/v2/service_instances/"+id,
		strings.NewReader(`{"service_id":"cache","plan_id":"cache-shared","organization_guid":"o1","space_guid":"s1"}`))
	w.must(err)
	request.SetBasicAuth(d.BrokerUsername(), d.BrokerPassword())
	request.Header.Set("X-Broker-API-Version", "2.14")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(d.CACert()))
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}).RoundTrip(request)
	w.must(err)
	w.must(response.Body.Close())
}

// nestedCalls lists what an instance's own broker was asked about the instance.
func (w *takeover) nestedCalls(id string) (calls []string) {
	for _, r := range w.director.Requests(simulator.BrokerRequest) {
		if strings.HasSuffix(r.Path, "/service_instances/"+id) {
			calls = append(calls, fmt.Sprint(r.Method, " ", r.Status))
		}
	}
	return calls
}

func (w *takeover) vars(id string) string {
	return w.git("templates.git", "show", coabBranch+":coab-depls/c_"+id+"/template/coab-vars.yml")
}

// coa commits for each instance a manifest whose marker is made as the hook makes it.
func (w *takeover) coa(ending string, ids ...string) {
	w.commit("secrets", func() {
		for _, id := range ids {
			marker := strings.ReplaceAll(strings.TrimPrefix(w.vars(id), "---"), "\n", "\n   ")
			w.write("secrets/coab-depls/c_"+id+"/c_"+id+ending, "coab_completion_marker:"+marker+"\nname: c_"+id+"\n")
		}
	})
}

func (w *takeover) deploys(ids ...string) {
	w.t.Helper()
	w.coa(".yml", ids...)
	for _, id := range ids {
		w.broker.ends(id, `"succeeded"`)
	}
}

func (w *takeover) fails(ids ...string) { w.coa("-last-deployment-failure.yml", ids...) }

// ask sends a request about an instance or a binding. fields are those of the body.
func (w *takeover) ask(want int, method, id string, fields ...string) string {
	w.t.Helper()
	body := "{" + strings.Join(append(fields, `"service_id":"cache-service"`), ",") + "}"
	return w.broker.send(want, method, "/v2/service_instances/"+id+"?accepts_incomplete=true&service_id=cache-service&plan_id=plan-small", body)
}

// resume polls with the token that COAB gave for a request of the given age.
func (w *takeover) resume(want int, id, class string, age time.Duration) string {
	w.t.Helper()
	token := fmt.Sprintf(`{"org.springframework.cloud.servicebroker.model.%sServiceInstanceRequest":{"serviceInstanceId":%q,"parameters":{"size":1}},"startRequestDate":%q,"completionMarkerHashcode":-17}`,
		class, id, time.Now().Add(-age).UTC().Format(time.RFC3339Nano))
	return w.broker.send(want, http.MethodGet, "/v2/service_instances/"+id+"/last_operation?operation="+url.QueryEscape(token), "")
}

// links lists an instance's links with their targets, and its other files.
func (w *takeover) links(id string) (links string, files []string) {
	for line := range strings.Lines(w.git("templates.git", "ls-tree", "-r", coabBranch+":coab-depls/c_"+id)) {
		if entry := strings.Fields(line); entry[0] == "120000" {
			links += entry[3] + " " + w.git("templates.git", "cat-file", "blob", entry[2]) + "\n"
		} else {
			files = append(files, entry[0]+" "+entry[3])
		}
	}
	return links, files
}

// commits lists what Epoq's commits have changed in a repository.
func (w *takeover) commits(repository string, paths ...string) string {
	return w.git(repository+".git", append([]string{"log", "--all", "--author=Cache broker", "--format=", "--name-status", "--"}, paths...)...)
}

func TestTakeoverRunsEveryOperationOnWhatCOABLeft(t *testing.T) {
	running := []string{"ready", "unmarked", "ancient", "mismatch"}
	w := newTakeover(t, append(running, "undeployed", "disabled", "deleted")...)
	mustEqual(t, "states", map[string]string{
		"ready": "ready", "unmarked": "ready", "ancient": "ready", "mismatch": "update failed", "undeployed": "create failed", "disabled": "delete failed",
	}, w.listed())
	w.contains(w.ask(200, "GET", "ready"), `"plan-small"`, `"size":1`, `"1.0.0"`, `"https://graphs-g-ready.example.com/ready?from=now-1d"`)
	if got := w.ask(200, "GET", "mismatch"); !strings.Contains(got, `"size":1`) || strings.Contains(got, "1.0.0") {
		t.Errorf("a failed update shows values that never deployed: %s", got)
	}
	for _, id := range running {
		w.startNestedBroker(id, true)
		w.ask(200, "GET", id)
		w.contains(w.ask(201, "PUT", id+"/service_bindings/b", `"plan_id":"plan-small"`), `"username":"b"`)
		w.ask(200, "DELETE", id+"/service_bindings/b")
	}
	for _, id := range []string{"undeployed", "deleted"} {
		w.ask(404, "GET", id)
		w.ask(404, "PUT", id+"/service_bindings/b", `"plan_id":"plan-small"`)
		w.ask(410, "DELETE", id+"/service_bindings/b")
		w.ask(404, "PATCH", id, coabUpgrade)
	}
	w.ask(410, "DELETE", "deleted")
	w.ask(200, "PATCH", "ready", `"parameters":{"size":1}`)
	mustEqual(t, "Epoq's commits before any change", "", w.commits("templates", ":!.epoq/bindings")+w.commits("secrets"))

	for _, id := range running {
		w.ask(202, "PATCH", id, `"parameters":{"size":2}`, `"previous_values":{"plan_id":"plan-small"}`)
		w.contains(w.broker.poll(id), "in progress")
	}
	desired, previous, _ := strings.Cut(w.vars("ready"), "previous_values:")
	w.contains(desired, "size: 2", `"1.0.0"`, `"{\"example.com/team\":\"blue\"}"`, `brokered_service_instance_guid: "g-ready"`)
	w.contains(previous, "size: 1")
	links, _ := w.links("ready")
	mustEqual(t, "links after an update", w.coabFixture("links.txt", "c_new", "c_ready"), links)
	w.deploys(running...)

	for _, id := range running {
		w.ask(202, "PATCH", id, coabUpgrade)
	}
	w.fails("ready")
	w.broker.ends("ready", `"failed"`)
	w.ask(202, "PATCH", "ready", coabUpgrade, `"plan_id":"plan-large"`)
	w.contains(w.broker.poll("ready"), "in progress") // the failure file is stale
	w.deploys(running...)
	w.contains(w.ask(200, "GET", "ancient"), `"2.0.0"`, `"plan-small"`)
	w.contains(w.ask(422, "PATCH", "ready", `"plan_id":"plan-small"`), "cannot be changed from large to small")

	w.startNestedBroker("disabled", true)
	for _, id := range append(running, "undeployed", "disabled") {
		w.ask(202, "DELETE", id)
	}
	for _, id := range append(running, "undeployed", "disabled") {
		w.broker.ends(id, `"succeeded"`) // nobody has approved anything
	}
	mustEqual(t, "the nested broker's calls", []string{"PUT 201", "DELETE 200"}, w.nestedCalls("ancient"))
	mustEqual(t, "templates left", "cache\n", w.git("templates.git", "ls-tree", "--name-only", coabBranch+":coab-depls"))
	changes := regexp.MustCompile(`A\t\.epoq/traces/.*\n`).ReplaceAllString(w.commits("secrets"), "")
	if strings.Count(changes, "\n") != 5 || strings.Count(changes, "/enable-deployment.yml\n") != 5 || strings.Count(changes, "D\t") != 5 {
		t.Errorf("Epoq's changes to the secrets:\n%s", changes)
	}
}

func TestTakeoverFinishesOperationsInFlight(t *testing.T) {
	w := newTakeover(t, "undeployed", "undeployed-late", "undeployed-failing", "ready-unpolled", "mismatch", "unmarked", "deleted")
	w.fails("undeployed-failing")
	w.commit("secrets", func() { // left by an earlier update
		w.write("secrets/coab-depls/c_mismatch/c_mismatch-last-deployment-failure.yml", w.coabFixture("deployed.yml", "ID", "mismatch"))
	})
	w.resume(410, "deleted", "instance.Delete", time.Minute)
	w.contains(w.resume(200, "undeployed-late", "instance.Create", 61*time.Minute), `"failed"`, "Timed out after 1h")
	w.contains(w.resume(200, "undeployed-failing", "instance.Create", time.Minute), `"failed"`, "The deployment failed")
	mustEqual(t, "commits for finished operations", "", w.commits("templates")+w.commits("secrets"))

	w.startNestedBroker("undeployed", false)
	w.startNestedBroker("ready-unpolled", false)
	// Older versions of COAB name the class without its last package.
	classes := map[string]string{"undeployed": "Create", "ready-unpolled": "instance.Create", "mismatch": "instance.Update", "unmarked": "instance.Update"}
	for id, class := range classes {
		w.contains(w.resume(200, id, class, 59*time.Minute), "in progress")
	}
	w.ask(422, "PATCH", "mismatch", coabUpgrade)
	mustEqual(t, "the nested broker's calls before the deploy", nil, w.nestedCalls("undeployed"))
	w.broker.kill() // the records are enough to go on
	w.broker = w.serve()
	w.contains(w.broker.poll("unmarked"), "in progress")
	w.deploys("undeployed", "mismatch", "unmarked")
	w.broker.ends("ready-unpolled", `"succeeded"`)
	for id, class := range classes {
		w.contains(w.resume(200, id, class, 59*time.Minute), `"succeeded"`)
	}
	// The broker may have been killed between its call for ready-unpolled and its commit, and then repeats the call.
	mustEqual(t, "the nested brokers' calls", []string{"PUT 201", "PUT 201"}, slices.Concat(w.nestedCalls("undeployed"), w.nestedCalls("ready-unpolled")[:1], w.nestedCalls("mismatch")))
	w.ask(201, "PUT", "undeployed/service_bindings/b", `"plan_id":"plan-small"`)
	w.contains(w.ask(200, "GET", "mismatch"), `"size":7`)
	mustEqual(t, "what would start a deploy", "", w.commits("templates", "coab-depls"))
	w.edit("epoq.yml", "kind: coa", "kind: external")
	if work := w.pending(); strings.Contains(work, "undeployed ") || strings.Contains(work, "ready-unpolled ") {
		t.Errorf("creates that have succeeded are pending:\n%s", work)
	}
}

func TestTakeoverWritesWhatCOABWrites(t *testing.T) {
	w := newTakeover(t)
	w.broker.send(200, "GET", "/v2/catalog", "")
	w.run(1, "git", "-C", "templates.git", "show-ref", coabBranch)
	for _, name := range []string{"templates", "secrets"} { // one list of both repositories' pushes shows their order
		hook := name + ".git/hooks/pre-receive"
		w.write(hook, "#!/bin/sh\nread -r _ new _\ngit diff --quiet $new~ $new -- coab-depls || git log -1 --format='"+name+": %s' $new >>../pushes\n")
		w.must(os.Chmod(filepath.Join(w.dir, hook), 0o755))
	}
	w.broker.kill()
	w.broker = w.serve()

	w.contains(w.ask(202, "PUT", "new", coabCreate, `"parameters":{"x-osb-cmdb":{"annotations":{"groups":"[\"a:b\"]"}}}`), "create-1.")
	links, files := w.links("new")
	mustEqual(t, "links", w.coabFixture("links.txt"), links)
	mustEqual(t, "files", []string{"100644 template/coab-vars.yml"}, files)
	w.contains(w.git("templates.git", "ls-tree", "-r", coabBranch), "160000 commit")
	mustEqual(t, "the branch's start", w.git("templates.git", "rev-parse", "master"), w.git("templates.git", "rev-parse", coabBranch+"~"))
	mustEqual(t, "the secrets' change", "A\tcoab-depls/c_new/enable-deployment.yml\n", w.commits("secrets"))
	w.startNestedBroker("new", false)
	w.deploys("new")
	w.ask(202, "PATCH", "new", `"parameters":{"size":2}`)

	// The model gains a file, and the branch is rebased on that during the update.
	w.commit("templates", func() { w.write("templates/coab-depls/cache/template/extra-operators.yml", "[]\n") })
	w.git("templates", "checkout", coabBranch)
	w.git("templates", "rebase", "master")
	w.git("templates", "push", "--force")
	w.deploys("new")
	w.ask(202, "PATCH", "new", `"parameters":{"size":3}`)
	w.git("templates.git", "merge-base", "--is-ancestor", "master", coabBranch)
	w.git("templates.git", "cat-file", "-e", coabBranch+":coab-depls/c_new/template/extra-operators.yml")
	w.contains(w.vars("new"), `groups: "[\"a:b\"]"`)
	w.deploys("new")
	w.ask(202, "DELETE", "new")
	w.broker.ends("new", `"succeeded"`)
	pushes := slices.DeleteFunc(strings.Split(w.read("pushes"), "\n"), func(line string) bool { return !strings.HasSuffix(line, " instance id=new") })
	mustEqual(t, "pushes", []string{
		"templates: Cache broker: create instance id=new",
		"secrets: Cache broker: create instance id=new",
		"templates: Cache broker: update instance id=new",
		"templates: Cache broker: update instance id=new", // the same, rebased
		"templates: Cache broker: update instance id=new",
		"secrets: Cache broker: delete instance id=new",
		"templates: Cache broker: delete instance id=new",
	}, pushes)
}

func TestTakeoverMovesFromLinkedToPinned(t *testing.T) {
	w := newTakeover(t, "ready", "ready-2", "ancient", "disabled", "undeployed")
	w.commit("templates", func() { w.edit("templates/services/cache.yml", "layout: linked", "layout: pinned") })
	w.ask(400, "PATCH", "ready", coabUpgrade)
	w.contains(w.epoq(1, "check"), "backup-operators.yml is a link")
	w.commit("templates", func() { w.git("templates", "rm", "coab-depls/cache/template/backup-operators.yml") })
	w.ask(202, "PATCH", "ready", `"parameters":{"size":2}`)
	if _, files := w.links("ready"); len(files) != 1 {
		t.Fatalf("an update that is no upgrade made copies: %q", files)
	}
	w.deploys("ready")
	w.ask(202, "PATCH", "ready", coabUpgrade)
	w.deploys("ready")

	w.contains(w.epoq(1, "rollout", "start", "--service", "cache", "--dry-run"), "not in the catalog\n  ancient")
	w.commit("templates", func() { // with one plan, there is no doubt which it has
		service, _, _ := strings.Cut(w.read("templates/services/cache.yml"), "    - id: plan-large")
		w.write("templates/services/cache.yml", strings.Replace(service, `["large"]`, "[]", 1))
	})
	w.epoq(0, "rollout", "start", "--service", "cache", "--canaries", "0", "--max-in-flight", "5")
	for _, id := range []string{"ready", "ready-2", "ancient"} {
		w.eventually(id+" is upgraded", func() bool { return strings.Contains(w.vars(id), `"2.0.0"`) })
		links, files := w.links(id)
		mustEqual(t, "links of "+id, "", links)
		w.contains(strings.Join(files, "\n"), "100644 template/c_"+id+"-tpl.yml", "100755 template/marker.sh", "100644 template/ovh/cache-vars-tpl.yml")
	}
	w.deploys("ready-2", "ancient")
	w.eventually("the rollout has ended", func() bool { return strings.Contains(w.epoq(0, "rollout", "status", "--json"), `"state": "finished"`) })
	mustEqual(t, "states", map[string]string{"ready": "ready", "ready-2": "ready", "ancient": "ready", "disabled": "delete failed", "undeployed": "create failed"}, w.listed())
}

func TestTakeoverNeedsCOAForSpruceAndHooks(t *testing.T) {
	w := newTakeover(t)
	w.broker.kill()
	w.edit("epoq.yml", "kind: coa", "kind: external")
	w.commit("templates", func() { w.git("templates", "rm", "coab-depls/cache/template/backup-operators.yml") })
	w.broker = w.serve()
	w.ask(400, "PUT", "new", coabCreate)
	w.eventually("the log has the cause", func() bool {
		return strings.Contains(w.broker.printed(), "cache-tpl.yml needs spruce or a hook runner")
	})
	w.commit("templates", func() { w.git("templates/coab-depls/cache/template", "mv", "cache-tpl.yml", "cache.yml") })
	w.contains(w.epoq(1, "check"), "pre-deploy.sh needs spruce or a hook runner", "set pipeline.kind to coa")
}

func TestTakeoverAgainAfterCOABHasWritten(t *testing.T) {
	w := newTakeover(t, "ready", "ready-2")
	w.ask(202, "PATCH", "ready", coabUpgrade)
	w.ask(202, "PATCH", "ready-2", coabUpgrade)
	w.deploys("ready", "ready-2")
	w.broker.kill()
	w.commit("secrets", func() {
		w.write("secrets/coab-depls/c_ready/c_ready.yml", w.coabFixture("deployed.yml", "ID", "ready"))
	})
	w.git("templates", "pull", "../templates.git", coabBranch)
	w.write("templates/coab-depls/c_ready/template/coab-vars.yml", w.coabFixture("coab-vars.yml", "ID", "ready"))
	w.git("templates", "rm", "-r", ".epoq/instances")
	w.git("templates", "commit", "--all", "--message", "Go back to COAB's file")
	w.git("templates", "push", "../templates.git", "HEAD:"+coabBranch)
	mustEqual(t, "states, with an epoq and no record for ready-2", map[string]string{"ready": "ready"}, w.listed())
}
