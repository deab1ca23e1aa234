package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/epoq-broker/epoq/operators/director/simulator"
)

var secretSeeds = flag.Int("secret-seeds", 2, "how many random lifecycles to search for a secret")

// withCredHub gives the broker the director's CredHub, and the service bindings and a secret parameter.
func (d *databases) withCredHub() {
	d.commit("templates", func() {
		d.edit(postgresService, "bindable: false", "bindable: true", "version: 1.0.0", "version: 1.0.1",
			"catalog:", "secret_parameters: [ownerPassword]\ncredentials: {admin: ((admin_password))}\n"+backupExtension+"\ncatalog:",
			"zone: {type", "ownerPassword: {type: string, maxLength: 40, default: none}\n              zone: {type",
			"connections: {type: integer}", "connections: {type: integer}\n              ownerPassword: {type: string, maxLength: 40}")
		d.edit(postgresModel, "      password:", "      owner: \"owner:((parameters.ownerPassword))\"\n      password:")
	})
	d.restart(func() { d.withCredHubOf(d.director) })
}

// TestNoSecretReachesGit takes an instance through a random life, in which the director
// and errands quote its passwords, and then searches all that Epoq has stored or said.
func TestNoSecretReachesGit(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*secretSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			l := &secretLife{databases: newDatabases(t), random: rand.New(rand.NewPCG(seed, 18))}
			l.withCredHub()
			l.create("b", `{"ownerPassword":`+l.newSecret()+`}`)
			steps := []func(){l.change, l.change, l.change, l.refusedChange, l.operate, l.backUp, l.restartMachines}
			for range 3 {
				for _, n := range l.random.Perm(len(steps)) {
					steps[n]()
				}
			}
			l.change()
			l.send(`"parameters":{"ownerPassword":` + l.newSecret() + `}`)
			resolved, err := json.Marshal(l.director.Resolved("p_b"))
			l.must(err)
			l.contains(string(resolved), "owner:"+l.secrets[len(l.secrets)-1][:len(secretMark)+8])

			l.ask(http.StatusAccepted, http.MethodDelete, "b")
			l.broker.ends("b", `"succeeded"`)
			l.eventually("CredHub has no secret left", func() bool { return !strings.Contains(fmt.Sprint(l.director.CredentialNames()), "epoq_secret") })
			stored := l.storedObjects()
			l.contains(stored, "((epoq_secret_", "it refused [parameter]")
			for where, text := range map[string]string{"git": stored, "an answer": l.said.String(), "the log": l.broker.printed()} {
				l.lacksSecrets(where, text)
			}
		})
	}
}

// secretMark starts each secret, and no way of quoting changes it. Without its hyphen
// it would turn up by chance, in the random ids of requests and commits.
const secretMark = "HUSH-"

// A secretLife is the life of the instance b.
type secretLife struct {
	*databases
	random  *rand.Rand
	secrets []string
	said    strings.Builder
	logged  strings.Builder
}

// newSecret returns a new value as JSON.
func (l *secretLife) newSecret() string {
	tails := []string{"", ` "q" \`, "é&<>", "#{x}: y"}
	l.secrets = append(l.secrets, fmt.Sprintf("%s%08x%s", secretMark, l.random.Uint32(), tails[l.random.IntN(len(tails))]))
	text, err := json.Marshal(l.secrets[len(l.secrets)-1])
	l.must(err)
	return string(text)
}

// mayFail has one of the next tasks fail in some way, quoting a value that it was given.
func (l *secretLife) mayFail(secret string) (lift func()) {
	points := []simulator.Point{simulator.Compile, simulator.Deploy, simulator.PostDeploy, simulator.Errand, "nowhere"}
	fault := simulator.Fault{At: points[l.random.IntN(len(points))], Times: 1, Reason: fmt.Sprintf("it refused %s, or %q", secret, secret)}
	switch fault.At {
	case "nowhere":
		return func() {}
	case simulator.Errand:
		fault.ExitCode = 1
	}
	return l.director.Inject(fault)
}

// settle waits for the operation to end, and notes what a tenant and an operator then see.
func (l *secretLife) settle() {
	l.eventually("the operation has ended", func() bool {
		l.said.WriteString(l.broker.poll("b"))
		status, text := l.broker.try(http.MethodGet, "/v2/service_instances/b", "")
		l.said.WriteString(text)
		// A fetch works during an operator's operation.
		return status == http.StatusOK && l.listed()["b"] != "updating"
	})
	l.note("show", "b", "--json")
}

func (l *secretLife) note(args ...string) {
	out, _ := l.command(binary, args...).CombinedOutput() // a refusal is searched too
	l.said.Write(out)
}

func (l *secretLife) send(field string) {
	l.said.WriteString(l.ask(http.StatusAccepted, http.MethodPatch, "b", field))
	l.settle()
}

func (l *secretLife) change() {
	value := l.newSecret()
	defer l.mayFail(l.secrets[len(l.secrets)-1])()
	l.send(`"parameters":{"ownerPassword":` + value + `}`)
}

func (l *secretLife) refusedChange() {
	l.said.WriteString(l.ask(http.StatusBadRequest, http.MethodPatch, "b", `"parameters":{"ownerPassword":"`+strings.Repeat(secretMark, 11)+`"}`))
	defer l.director.Inject(simulator.Fault{At: simulator.CredHubRequest, Match: "PUT", After: true, Status: http.StatusGatewayTimeout})()
	l.said.WriteString(l.ask(http.StatusServiceUnavailable, http.MethodPatch, "b", `"parameters":{"ownerPassword":`+l.newSecret()+`}`))
}

func (l *secretLife) operate() {
	l.note([]string{"rollback", "redeploy"}[l.random.IntN(2)], "b")
	l.settle()
}

// backUp runs an errand that prints what the instance's jobs have.
func (l *secretLife) backUp() {
	groups, _ := l.director.Resolved("p_b")["instance_groups"].([]any)
	defer l.director.Inject(simulator.Fault{At: simulator.Errand, Stdout: fmt.Sprint(groups)})()
	l.requestBackup("b")
	l.eventually("the backup has ended", func() bool {
		runs := l.epoq(0, "action", "list", "b", "--json")
		l.said.WriteString(runs)
		return !strings.Contains(runs, `"pending"`) && !strings.Contains(runs, `"in progress"`)
	})
}

// restartMachines leaves the director with a manifest that has the values.
func (l *secretLife) restartMachines() {
	l.must(l.director.Restart("p_b"))
	l.note("doctor")
}

func TestAManifestWithResolvedSecretsIsNotCommitted(t *testing.T) {
	d := newDatabases(t)
	d.withCredHub()
	d.create("b", `{"ownerPassword":"HUSH-one"}`)
	restore := d.backUp("secrets", "templates")
	d.ask(http.StatusAccepted, http.MethodPatch, "b", `"parameters":{"disk":100}`)
	d.broker.ends("b", `"succeeded"`)
	d.must(d.director.Restart("p_b"))
	d.contains(d.director.Manifest("p_b"), "HUSH-one")
	d.restart(restore)
	for _, outcome := range []string{`"failed"`, `"succeeded"`} {
		d.ask(http.StatusAccepted, http.MethodPatch, "b", `"parameters":{"connections":70}`)
		d.broker.ends("b", outcome)
	}
	d.contains(d.director.Manifest("p_b"), "persistent_disk: 100\n")
	d.contains(fmt.Sprint(d.director.Resolved("p_b")), "owner:HUSH-one")
	if strings.Contains(d.git("secrets.git", "cat-file", "--batch", "--batch-all-objects"), secretMark) {
		t.Error("the secret is in git")
	}
}

const childService = `model: postgres
alias: c
maintenance_info: {version: 1.0.0}
parent: {services: [postgres]}
catalog:
  {id: child-service, name: child, description: A child, bindable: false, plans: [{id: child-plan, name: only, description: Only}]}
`

// TestNoKindOfSecretIsKeptOrShown has the director and an errand quote secrets that no key of a service file lists.
func TestNoKindOfSecretIsKeptOrShown(t *testing.T) {
	l := &secretLife{databases: newDatabases(t)}
	l.withCredHub()
	l.commit("templates", func() {
		l.edit(postgresService, "version: 1.0.1", "version: 1.0.2", "secret_parameters: [ownerPassword]\n", "",
			"zone: {type", "seed: {type: string, writeOnly: true}\n              ldap: {type: object}\n              zone: {type")
		l.edit(postgresModel, "      password:", "      smtp: ((/shared/smtp))\n      all: ((parameters))\n      password:")
		l.write("templates/services/child.yml", childService)
	})
	own := "/" + l.director.Name() + "/"
	l.director.SetCredential("/shared/smtp", "password", "HUSH-absolute")
	l.director.SetCredential(own+"p_b/admin_password", "password", "HUSH-generated")
	l.director.SetCredential(own+"c_kid/admin_password", "password", "HUSH-generated-for-a-child")
	l.restart(func() {
		l.write("epoq.yml", regexp.MustCompile(`(username: admin\s+password: )".*"`).ReplaceAllString(l.read("epoq.yml"), `$1"operator-password"`))
	})
	l.create("b", `{"ownerPassword":"HUSH-named","seed":"HUSH-marked","ldap":{"servers":[{"BIND_PWD":"HUSH-in-no-schema"}]}}`)
	l.broker.send(http.StatusAccepted, http.MethodPut, "/v2/service_instances/kid?accepts_incomplete=true",
		`{"service_id":"child-service","plan_id":"child-plan","organization_guid":"o1","space_guid":"s1","parameters":`+
			`{"parentReference":"b","disk":10,"zone":"south","pgVersion":"15","connections":5,"ownerPassword":"HUSH-of-a-child"}}`)
	l.broker.ends("kid", `"succeeded"`)
	l.director.SetCredential(own+"p_b/admin_password", "password", "HUSH-regenerated")

	const all = "it has HUSH-named HUSH-marked HUSH-in-no-schema HUSH-of-a-child HUSH-generated HUSH-regenerated HUSH-absolute HUSH-generated-for-a-child."
	const redacted = "it has [parameter] [parameter] [parameter] [parameter] [secret] [secret] [secret] [secret]."
	quote := func(fault simulator.Fault, wants string) {
		defer l.director.Inject(fault)()
		l.send(`"parameters":{"connections":` + fmt.Sprint(len(l.director.Tasks())) + `}`)
		l.contains(l.git("secrets.git", "grep", "-h", "detail", "main"), wants)
		l.note("doctor")
		for _, page := range []string{"/ui/", "/ui/instances/b", "/api/v1/instances/b", "/api/v1/instances/kid"} {
			l.said.WriteString(l.page(page))
		}
	}
	quote(simulator.Fault{At: simulator.Deploy, Reason: all}, redacted)
	quote(simulator.Fault{At: simulator.Errand, ExitCode: 1, Stdout: all}, redacted)
	l.backUp()
	l.note("rollback", "b", "--dry-run")

	// Another CI quotes them too, and fills in a variable.
	l.restart(func() { l.edit("epoq.yml", "kind: builtin", "kind: external") })
	epoq := l.acceptB(`{"connections":90}`)
	l.write("filled.yml", strings.ReplaceAll(l.epoq(0, "render", "b"), "((admin_password))", "HUSH-regenerated"))
	l.epoq(0, "report", "b", "--epoq", epoq, "--failed", all, "--applied", "filled.yml")
	l.broker.ends("b", redacted)

	l.restart(func() {
		config, _, _ := strings.Cut(l.read("epoq.yml"), "credhub: {")
		l.write("epoq.yml", strings.Replace(config, "kind: external", "kind: builtin", 1))
	})
	defer l.director.Inject(simulator.Fault{At: simulator.Errand, Stdout: all})()
	l.contains(l.epoq(0, "action", "run", "b", "backup", "--wait"), "Left out", fmt.Sprintf("bosh task %d --result", len(l.director.Tasks())))

	for where, text := range map[string]string{"git": l.storedObjects(), "an answer or a page": l.said.String(), "the log": l.printedByBrokers()} {
		l.lacksSecrets(where, text)
	}
}

// restart keeps what the broker has logged.
func (l *secretLife) restart(meanwhile func()) {
	l.logged.WriteString(l.broker.printed())
	l.databases.restart(meanwhile)
}

func (l *secretLife) printedByBrokers() string { return l.logged.String() + l.broker.printed() }

// page returns what the console shows an operator.
func (l *secretLife) page(path string) string {
	request, err := http.NewRequestWithContext(l.t.Context(), http.MethodGet, l.broker.url+path, nil)
	l.must(err)
	request.SetBasicAuth("admin", "operator-password")
	response, err := http.DefaultClient.Do(request)
	l.must(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	l.must(err)
	mustEqual(l.t, "the status of "+path, http.StatusOK, response.StatusCode)
	return string(body)
}
