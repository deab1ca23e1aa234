package main

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/epoq-broker/epoq/broker/databases/localserver"
	"github.com/epoq-broker/epoq/broker/databases/localserver/servertest"
	"github.com/epoq-broker/epoq/operators/director/simulator"
	"github.com/epoq-broker/epoq/operators/director/simulator/foundation"
)

// The scenes of TestMakeFixture. Each makes the product store some of a format's keys.

func (s *stage) takeOverFromCOAB() {
	s.configure("", "kind: builtin", "kind: coa", directorEntry("default", s.director)+directorEntry("south", s.south), "", "directors:\n", "")
	for _, id := range []string{"from-coab", "unapproved"} {
		dir := "/coab-depls/old_" + id + "/"
		vars := fmt.Sprintf("deployment_name: old_%s\ninstance_id: %[1]s\nservice_id: old\nplan_id: old-small\n"+
			"context: {platform: cloudfoundry, organization_guid: o1, space_guid: s1}\nparameters: {disk: 10}\nmaintenance_info: {version: 1.0.0}\n", id)
		manifest := "coab_completion_marker:\n  " + strings.ReplaceAll(vars, "\n", "\n  ") + "\nname: old_" + id + "\n"
		s.commit("secrets", func() {
			s.write("secrets"+dir+"enable-deployment.yml", "---\n")
			s.write("secrets"+dir+"old_"+id+".yml", manifest)
		})
		s.commit("templates", func() { s.write("templates"+dir+"template/coab-vars.yml", vars) })
	}
	s.publish(func() {
		s.writeService("old", "layout: linked")
		s.edit(serviceFileOf("old"), "directors: {default: {}}", "", "errands:", "#")
	})
	s.epoq(0, "hold", "from-coab", "--reason", "not yet")
	s.tenant("old", "unapproved").deletes()
	s.stores("/unapproved", "approval", "dismantled")
}

func (s *stage) loseCommits() {
	s.publish(func() { s.writeService("lossy", "layout: linked") })
	s.ready("lossy", "gone-back")
	s.stores("/gone-back", "outcome")
	tips := map[string]string{}
	for _, name := range []string{"templates.git", "secrets.git"} {
		tips[name] = strings.TrimSpace(s.git(name, "rev-parse", "main"))
	}
	back := s.tenant("lossy", "gone-back")
	back.updates(back.plan("large")).succeeds()
	for name, tip := range tips {
		s.git(name, "update-ref", "refs/heads/main", tip)
	}
	s.stores("lost/gone-back", "left")
}

const backupCommands = "machine: postgres/first, backup: cat /var/vcap/store/rows, restore: 'cat > /var/vcap/store/rows'"

func (s *stage) backUpAndRestore() {
	s.configure(fmt.Sprintf("cloud_foundry: {default: {credhub: {url: %q, %s}}}", s.director.CredHubURL(), loginTo("default", s.director)))
	s.publish(func() {
		s.writeService("shop", "display_name: Shop", "manifest: shop.yml", "ops: [more.yml]", "vars_files: [values.yml]", "vars: {colour: red}",
			"plans: {large: {vars: {colour: blue}}}", "credentials: {password: ((admin_password))}", "credhub_ref: true",
			"backups: {"+backupCommands+", keep_after_delete: 1s}")
		const only = ", instances: [postgres/0]}]"
		s.edit(serviceFileOf("shop"), "{default: {}}", "{south: {vars: {colour: green}}}", "bindable: false", "bindable: true",
			"[smoke-tests]", "[{name: smoke-tests"+only, "[backup]", "[{name: backup"+only+", pre_upgrade: [{name: backup"+only,
			"description: Small", "description: Small\n    maximum_polling_duration: 2000000000",
			"zone: {type", "ownerPassword: {type: string, default: none}\n              zone: {type")
		s.edit(modelOf("shop"), "      password:", "      owner: ((parameters.ownerPassword))\n      password:")
		s.write("templates/coab-depls/shop/template/more.yml", "- {type: replace, path: '/tags?', value: {colour: ((colour)), size: ((size))}}\n")
		s.write("templates/coab-depls/shop/template/values.yml", "size: big\n")
		s.write("templates/overrides/orders/size-vars.yml", "size: huge\n")
	})
	orders := s.tenant("shop", "orders").creates(`{"ownerPassword":"not-for-git"}`).succeeds()
	orders.binds("by-reference", "{}")
	s.fill("orders")
	orders.sends(http.StatusAccepted, http.MethodPost, "/extensions/backup/runs")
	s.stores("run-reports/*orders/*", "succeeded")
	s.epoq(0, "backup", "drill", "orders")
	s.tenant("shop", "copy").creates(`{"restoreFrom":{"instance":"orders"}}`).succeeds()
	s.epoq(0, "backup", "restore", "orders", "--yes", "--wait")
	s.publish(func() { s.raise("shop", "1.1.0") })
	s.epoq(0, "upgrade", "orders", "--wait")

	s.tenant("shop", "purged").creates(`{"ownerPassword":"not-for-git"}`).succeeds()
	s.fill("purged")
	s.epoq(0, "delete", "purged", "--yes", "--wait")
	s.restart(func() { time.Sleep(2 * time.Second) }) // a broker that starts looks for backups that have been kept long enough
	s.stores("/purged", "backups_removed")

	s.epoq(0, "backup", "run", "copy", "--wait")
	defer s.south.Inject(simulator.Fault{At: simulator.SSHCommand, Match: "cat >", Drop: true, CutAfter: 2})()
	s.epoq(1, "backup", "restore", "copy", "--skip-backup", "--yes", "--wait")
}

// fill gives an instance of shop some data.
func (s *stage) fill(id string) {
	machine, err := s.south.MachineDir("shop_"+id, "postgres", 0)
	s.must(err)
	s.must(os.WriteFile(filepath.Join(machine, "store", "rows"), []byte("monday"), 0o600))
}

func (s *stage) bindDatabases() {
	server := servertest.Shared(s.t, localserver.PostgreSQL)
	s.director.SetCredential("/default/db_server/admin_password", "password", server.Password)
	s.director.SetCredential("/default/db_server/tls", "certificate", map[string]any{"ca": server.CACert, "certificate": "unused", "private_key": "unused"})
	admin, err := server.Open(server.Username, server.Password, "postgres")
	s.must(err)
	_, err = admin.ExecContext(s.t.Context(), "CREATE ROLE app")
	s.must(err)
	s.must(admin.Close())
	s.publish(func() {
		s.writeService("db", fmt.Sprintf("database: {driver: postgres, host: %s, port: %d, name: app, owner: app, tls: true, ca_cert: ((tls.ca)), admin: {username: %s, password: ((admin_password))}}",
			server.Host, server.Port, server.Username))
		s.edit(serviceFileOf("db"), "bindable: false", "bindable: true")
		s.edit(modelOf("db"), "      password:", "      tls: ((tls))\n      password:")
		s.write(serviceFileOf("schema"), "parent: {services: [db]}\ntimeout: "+century+"\n"+
			"catalog: {id: schema, name: schema, description: A database, bindable: true, plans: [{id: schema-small, name: small, description: One}]}\n")
	})
	lift := s.inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	parent := s.tenant("db", "server").creates("{}")
	child := s.tenant("schema", "child").creates(`{"parentReference":"server"}`)
	lift()
	parent.succeeds().binds("writer", "{}")
	child.succeeds().binds("reader", `{"readOnly":true}`)
}

func (s *stage) callNestedBrokers() {
	cf := foundation.Start(foundation.Options{})
	s.t.Cleanup(cf.Close)
	s.write("cf-ca.pem", cf.CACert())
	// The broker's own address changes with each start.
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(s.broker.url, "http://")
	}})
	s.t.Cleanup(front.Close)
	s.configure(fmt.Sprintf(`nested_brokers: {mysql-cluster: {username: %q, password: %q, ca_cert: default-ca.pem}}
external_url: %s
dashboard: {client: epoq, client_secret: for-the-dashboard, session_keys: [%s]}
cloud_foundry: {default: {api: %q, ca_cert: cf-ca.pem, client: %q, client_secret: %q}}`,
		s.director.BrokerUsername(), s.director.BrokerPassword(), front.URL, strings.Repeat("abcd", 11), cf.URL(), cf.Client(), cf.ClientSecret()))
	cluster := serviceFileOf("mysql-cluster")
	s.publish(func() {
		s.must(os.CopyFS(filepath.Join(s.dir, "templates"), os.DirFS("../../docs/examples/nested-broker")))
		s.edit(cluster, "https://mysql-brokers.example.com", s.director.BrokerURL(), "  service_id: mysql\n", "  service_id: mysql\n  forward_updates: true\n  skip_deprovision: true\n",
			`schedule: "0 3 * * *"`, "tenants: true", "  proxy:", "  tenants: true\n  proxy:",
			"id: mysql-cluster-service", "id: cluster", "id: mysql-cluster-standard", "id: cluster-small",
			"\ncatalog:", "\ndashboard: true\nmaintenance_windows: true\ndirectors: {default: {}}\ncatalog:")
		s.edit(serviceFileOf("mysql-schema"), "id: mysql-schema-service", "id: hosted", "id: mysql-schema-standard", "id: hosted-small")
	})
	s.epoq(0, "register")
	s.must(cf.Create(s.t.Context(), foundation.Instance{GUID: "cluster", Name: "my cluster", Offering: "mysql-cluster", Plan: "standard"}, nil))
	s.tenant("cluster", "cluster").sends(http.StatusAccepted, http.MethodPut, "/service_bindings/nested", `"plan_id":"cluster-small","app_guid":"app"`)
	s.must(cf.Create(s.t.Context(), foundation.Instance{GUID: "hosted", Name: "my schema", Offering: "mysql-schema", Plan: "standard"}, []byte(`{"parentReference":"cluster"}`)))

	jar, err := cookiejar.New(nil)
	s.must(err)
	browser, page := &http.Client{Jar: jar}, front.URL+"/dashboard/cluster"
	login, err := browser.Get(page)
	s.answerTo(login, err)
	s.answerTo(browser.PostForm(login.Request.URL.String(), url.Values{"role": {"developer"}}))
	lift := s.inject(simulator.Fault{At: simulator.Errand, Hold: true})
	s.submit(browser, page, `value="run"`, "")
	s.stores("run-reports/*cluster/*", "in progress")
	hosted := s.tenant("hosted", "hosted").deletes()
	lift()
	hosted.succeeds()
	s.stores("run-reports/*cluster/*", "succeeded")
	s.submit(browser, page+"/extensions/restore", "POST /restores", "body.backup_id=b1&confirm=my+cluster")
	s.submit(browser, page, `value="window"`, "do=window&day=SUN&hour=3&length=4h&zone=UTC")
	s.publish(func() { s.edit(cluster, "version: 1.0.0", "version: 1.1.0") })
	s.submit(browser, page, `value="upgrade"`, "")
	s.broker.ends("cluster", "succeeded")
	s.submit(browser, page, `value="logout"`, "do=logout")

	s.publish(func() { s.edit(cluster, "tenants: true", "schedule: '* * * * *'\n  spread: 1s") })
	s.stores("runs/*/cluster", "scheduled")
	s.logs("run succeeded")
	s.publish(func() {
		s.edit(cluster, "schedule: '* * * * *'\n  spread: 1s", "tenants: true", "version: 1.1.0", "version: 1.2.0")
	})
	s.epoq(0, "rollout", "start", "--service", "mysql-cluster", "--ignore-tenant-windows")
	s.stores("rollouts/mysql-cluster", "finished")

	s.inject(simulator.Fault{At: simulator.BrokerRequest, Match: "PUT", Times: 1, After: true, Drop: true})
	s.tenant("cluster", "unanswered").creates("{}").succeeds()

	// A create passes its deadline before its nested broker has accepted it.
	s.publish(func() { s.edit(cluster, "timeout: 1h", "timeout: 5s") })
	s.inject(simulator.Fault{At: simulator.BrokerRequest, Match: "PUT", Status: http.StatusServiceUnavailable})
	retried := s.tenant("cluster", "retried").creates("{}")
	s.stores("instances/*/retried", "nested_until")
	retried.fails()
	s.publish(func() { s.edit(cluster, "timeout: 5s", "timeout: 1h") })
}

func (s *stage) answerTo(response *http.Response, err error) (status int, text string) {
	s.t.Helper()
	s.must(err)
	body, err := io.ReadAll(response.Body)
	s.must(err)
	s.must(response.Body.Close())
	return response.StatusCode, string(body)
}

var hiddenInput = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)"`)

// submit sends the form of a page that has a text, with what a user has typed as a query.
func (s *stage) submit(browser *http.Client, page, text, typed string) {
	s.t.Helper()
	_, shown := s.answerTo(browser.Get(page))
	s.contains(shown, text)
	before, after, _ := strings.Cut(shown, text)
	after, _, _ = strings.Cut(after, "</form>")
	values, err := url.ParseQuery(typed)
	s.must(err)
	for _, input := range hiddenInput.FindAllStringSubmatch(before[strings.LastIndex(before, "<form"):]+text+after, -1) {
		values.Set(input[1], html.UnescapeString(input[2]))
	}
	if status, answer := s.answerTo(browser.PostForm(page, values)); status != http.StatusOK {
		s.t.Fatalf("the form with %s got %d: %s", text, status, answer)
	}
}

func (s *stage) adopt() {
	s.write("adapter", "#!/bin/sh\ncat > /dev/null\necho '{\"credentials\":{\"user\":\"app\"}}'\n")
	s.must(os.Chmod(filepath.Join(s.dir, "adapter"), 0o755))
	s.configure(fmt.Sprintf("adapters: {cache: {command: %q}}\ncloud_foundry: {default: {credhub: {url: %q, %s}}}",
		filepath.Join(s.dir, "adapter"), s.director.CredHubURL(), loginTo("default", s.director)))
	manifest := fmt.Sprintf(onDemandManifest, "adopted", 10)
	s.must(s.director.SetManifest("service-instance_adopted", manifest))
	s.publish(func() {
		s.write(modelOf("cache"), strings.NewReplacer("service-instance_adopted", "((deployment_name))", "adopted-SECRET", "((password))").Replace(manifest)+
			"variables: [{name: password, type: password}]\n")
		s.write(serviceFileOf("cache"), "model: cache\nalias: service-instance\nmaintenance_info: {version: 1.0.0}\nadapter: cache\ncredhub_ref: true\ndirectors: {default: {}}\n"+
			"catalog: {id: cache, name: cache, description: A cache, bindable: true, plans: [{id: cache-small, name: small, description: One}]}\n")
	})
	s.epoq(0, "adopt", "--service", "cache", "service-instance_adopted", "--plan", "small", "--org", "o1", "--space", "s1")
	s.restart(func() {})
	s.tenant("cache", "adopted").binds("by-adapter", "{}")
}

// driftOf changes a deployment on the default director so that git's manifest would shrink its disk.
func (s *stage) driftOf(deployment string) {
	s.must(s.director.SetManifest(deployment, strings.Replace(s.director.Manifest(deployment), "persistent_disk: 10", "persistent_disk: 500", 1)))
}

func (s *stage) repairByForce() {
	s.publish(func() {
		s.writeService("fix", "supported_upgrades_from_to: {small: [large], large: [small]}")
		s.write("templates/coab-depls/fix/template/size-operators_fix-large.yml",
			"- {type: replace, path: /instance_groups/0/instances, value: 3}\n- {type: replace, path: /instance_groups/0/persistent_disk, value: 50}\n")
		s.writeService("typed")
		s.edit(modelOf("typed"), "persistent_disk: ((parameters.disk))", "persistent_disk_type: thin")
		s.edit(serviceFileOf("typed"), "errands:", "#", "description: Small", "description: Small\n    maximum_polling_duration: 65")
		s.write("templates/coab-depls/typed/template/size-operators_typed-large.yml", "- {type: replace, path: /instance_groups/0/persistent_disk_type, value: thick}\n")
	})
	s.ready("fix", "forced", "shrunk", "queued")
	shrunk := s.tenant("fix", "shrunk")
	shrunk.updates(shrunk.plan("large")).succeeds().updates(shrunk.plan("small")).succeeds()

	s.driftOf("fix_forced")
	s.tenant("fix", "forced").updates(`"parameters":{"connections":70}`).fails()
	s.epoq(0, "redeploy", "forced", "--force", "--overwrite-drift", "--rebuild-missing", "--accept-director", "--wait")
	for n, at := range []simulator.Point{simulator.Deploy, simulator.PostDeploy} {
		s.inject(simulator.Fault{At: at, Times: 1, Reason: "it broke"})
		s.tenant("fix", "forced").updates(fmt.Sprintf(`"parameters":{"connections":%d}`, 71+n)).fails()
	}

	// Git is down when a deploy ends, for which a delete waits.
	lift := s.inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	s.publish(func() { s.raise("fix", "1.1.0") })
	s.epoq(0, "upgrade", "queued")
	s.deploying("fix_queued")
	queued := s.tenant("fix", "queued").deletes()
	s.gitDown.Store(true)
	lift()
	time.Sleep(3 * time.Second) // the length of the outage
	s.gitDown.Store(false)
	s.stores("instances/*/queued", "gone")
	queued.succeeds()

	// A change of plan takes longer than the platform waits.
	s.ready("typed", "late", "given-up", "forgotten")
	lift = s.inject(simulator.Fault{At: simulator.Deploy, Hold: true})
	late := s.tenant("typed", "late")
	late.updates(late.plan("large"))
	time.Sleep(6 * time.Second) // into the last minute of maximum_polling_duration
	lift()
	late.succeeds()

	// Nothing needs a deployment's variables once its disks have gone.
	s.tenant("typed", "forgotten").deletes().succeeds()
	s.restart(s.director.DeleteOrphanedDisks)
	s.logs("removed the variables of a deleted deployment")

	// With no pipeline, operations stay open.
	s.configure("", "kind: builtin", "kind: external")
	s.epoq(0, "upgrade", "shrunk")
	s.epoq(0, "hold", "shrunk", "--reason", "too soon", "--until", "2200-01-01")
	s.publish(func() { s.edit(serviceFileOf("typed"), "catalog:", "backups: {"+backupCommands+"}\ncatalog:") })
	s.tenant("typed", "given-up").deletes()
	s.stores("runs/*/given-up", "final")
	s.epoq(0, "delete", "given-up", "--skip-backup", "--yes")
}

func (s *stage) fallIll() {
	s.publish(func() {
		s.writeService("ill")
		s.edit(modelOf("ill"), "      password:", "      ca: ((ca.certificate))\n      password:",
			"variables: [", "variables: [{name: ca, type: certificate, options: {is_ca: true, common_name: ca}}, ")
	})
	s.ready("ill", "unhealthy", "drifted", "missing")
	s.must(s.director.StopProcess("ill_unhealthy", "", true))
	s.must(s.director.FillDisk("ill_unhealthy", "", 95))
	s.driftOf("ill_drifted")
	s.must(s.director.Remove("ill_missing"))
	s.stores("looks/*/ill_unhealthy", "processes", "full_disks", "certificates")
	s.stores("looks/*/ill_drifted", "loses_data")
	s.stores("looks/*/ill_missing", "missing")
	s.inject(simulator.Fault{At: simulator.DirectorRequest, Match: "GET /deployments/ill_unhealthy/certificate", Status: http.StatusInternalServerError})
	s.inject(simulator.Fault{At: simulator.DirectorRequest, Match: "GET /deployments/ill_drifted", Status: http.StatusInternalServerError})
	s.stores("looks/*/ill_unhealthy", "certificates_unread")
	s.stores("rounds/default", "ill_drifted")
	lift := s.inject(simulator.Fault{At: simulator.DirectorRequest, Drop: true})
	s.stores("rounds/default", "director_down")
	lift()
	s.configure("services: [ill]")
	s.stores("rounds/*", "services")
}

func (s *stage) upgradeAutomatically() {
	s.publish(func() {
		s.writeService("auto", "auto_upgrade: {canary_org: o1, soak: 1h, window: '0 2 29 2 *', window_length: 1h, deadline: 2w}")
	})
	s.ready("auto", "waits")
	s.publish(func() { s.raise("auto", "1.1.0") })
	s.stores("rollouts/auto", "1.1.0")
	s.publish(func() { s.raise("auto", "1.2.0") })
	s.stores("rollouts/auto", "replaced")
	s.epoq(0, "rollout", "pause", "--service", "auto")
}

func (s *stage) rollOutWithFailures() {
	s.publish(func() {
		s.writeService("one")
		s.writeService("two")
	})
	s.ready("one", "canary", "skipped")
	s.ready("two", "slow")
	s.epoq(0, "rollout", "start", "--service", "one", "--service", "two", "--recreate", "--max-in-flight", "3", "--wait")

	s.publish(func() { s.raise("one", "1.1.0") })
	s.epoq(0, "rollout", "start", "--service", "one", "--soak", "1h", "--plan", "small", "--org", "o1", "--space", "s1", "--director", "default",
		"--ignore-tenant-windows", "--allow-destructive", "--skip-pre-upgrade", "--skip-backup")
	s.stores("rollouts/one", "soak_until")
	s.must(s.director.StopProcess("one_canary", "", true))
	s.must(s.director.StopProcess("one_skipped", "", true))
	s.stores("rollouts/one", "unhealthy")
	s.epoq(0, "rollout", "resume", "--service", "one")
	s.stores("rollouts/one", "stopped")
	s.publish(func() { s.raise("one", "1.2.0") })
	s.epoq(0, "rollout", "start", "--service", "one", "--soak", "1h")
	s.tenant("one", "skipped").deletes().succeeds()
	s.epoq(0, "rollout", "abort", "--service", "one")

	// A step times out while its task runs.
	s.ready("two", "excluded", "timed-out")
	s.publish(func() {
		s.raise("two", "1.1.0")
		s.edit(serviceFileOf("two"), century, "3s")
	})
	s.configure("", "kind: builtin", "kind: external")
	s.epoq(0, "rollout", "start", "--service", "two", "--exclude", "excluded", "--exclude", "timed-out")
	s.stores("rollouts/two", "stopped")
	s.publish(func() { s.raise("two", "1.2.0") })
	s.epoq(0, "rollout", "start", "--instance", "excluded", "--instance", "slow")
	s.epoq(0, "rollout", "abort", "--service", "two")
	s.tenant("two", "timed-out").updates(`"plan_id":"two-large"`).fails()
}

// stopInTheMiddle leaves instances of postgres that are named for what became of them.
func (s *stage) stopInTheMiddle() {
	s.publish(func() { s.writeService("postgres", postgresRules, "retain_deleted: "+century) })
	s.ready("postgres", "a", "applied", "partial", "edited", "held", "retained", "rolled-back", "z-in-flight", "z-waiting")
	s.tenant("postgres", "rolled-back").updates(`"parameters":{"connections":70}`).succeeds()
	s.epoq(0, "rollback", "rolled-back", "--wait")
	s.inject(simulator.Fault{At: simulator.Errand, Deployment: "postgres_applied", Times: 1, ExitCode: 1, Reason: "it broke"})
	s.tenant("postgres", "applied").updates(`"parameters":{"disk":100}`).fails()
	s.inject(simulator.Fault{At: simulator.Deploy, Deployment: "postgres_partial", Times: 1, Reason: "it broke"})
	s.tenant("postgres", "partial").updates(`"parameters":{"disk":50}`).fails()
	s.epoq(0, "hold", "held", "--reason", "an audit")
	s.tenant("postgres", "retained").deletes().succeeds()
	s.publish(func() { s.write("templates/coab-depls/postgres_edited/template/notes.txt", "by hand\n") })
	s.tenant("postgres", "edited").deletes().succeeds()
	s.publish(func() { s.raise("postgres", "1.1.0") })
	s.inject(simulator.Fault{At: simulator.Deploy, Deployment: "postgres_z-in-flight", Hold: true})
	s.epoq(0, "rollout", "start", "--service", "postgres")
	s.deploying("postgres_z-in-flight")
	s.broker.kill()
}
