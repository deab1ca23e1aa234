package demo

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/cmd/epoq/internal/scaffold"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

// A trouble is something that a person can have the simulated director do to a deployment, or its cure.
type trouble struct {
	name    string
	example string // the instance in the printed command
	comment string
	// next says what has happened, and what to do now. It gets the instance's id.
	next  string
	cause func(d *simulator.Director, deployment string) error
}

const lookAgain = "A health check sees that within seconds. Run: epoq doctor"

var troubles = []trouble{
	{"fail-deploy", "orders", "Its next deploy fails", "Its next deploy will fail. Start one, with a rollout or with: epoq redeploy %s --wait", failNextDeploy},
	{"fail-backup", "db", "Its next backup fails", "Its next backup will fail. Start one: epoq action run %s backup --wait", failNextBackup},
	{"edit-manifest", "orders", "Somebody runs bosh deploy by hand", "The director's manifest of %s has a new tag. " + lookAgain, editManifest},
	{"lose-deployment", "sessions", "The director loses the deployment", "The director has forgotten the deployment of %s. " + lookAgain, (*simulator.Director).Remove},
	{"stop-process", "orders", "A process fails", "A process of %s is failing. " + lookAgain, func(d *simulator.Director, deployment string) error {
		return d.StopProcess(deployment, "", true)
	}},
	{"fill-disk", "db", "Its disks are 95% full", "The disks of %s are nearly full. " + lookAgain, func(d *simulator.Director, deployment string) error {
		return d.FillDisk(deployment, "", 95)
	}},
}

// cures stand in for advice that needs a program or a person that the demo lacks.
var cures = []trouble{
	{"restart", "orders", "In place of bosh restart", "The processes of %s run again. " + lookAgain, func(d *simulator.Director, deployment string) error {
		if err := d.StopProcess(deployment, "", false); err != nil {
			return err
		}
		return d.Restart(deployment)
	}},
	{"delete-data", "db", "Its tenant makes room", "The disks of %s have room again. " + lookAgain, func(d *simulator.Director, deployment string) error {
		return d.FillDisk(deployment, "", 20)
	}},
}

func failNextDeploy(d *simulator.Director, deployment string) error {
	d.Inject(simulator.Fault{At: simulator.Deploy, Deployment: deployment, Times: 1, Reason: "Timed out pinging the VM's agent after 600 seconds"})
	return nil
}

// failNextBackup has a fault for each way to make one: an errand, and a command through SSH.
func failNextBackup(d *simulator.Director, deployment string) error {
	d.Inject(simulator.Fault{At: simulator.Errand, Match: "backup", Deployment: deployment, Times: 1, ExitCode: 1, Stdout: "No space left on device\n"})
	d.Inject(simulator.Fault{At: simulator.SSHCommand, Deployment: deployment, Times: 1, Drop: true})
	return nil
}

func editManifest(d *simulator.Director, deployment string) error {
	manifest, err := simulator.ParseManifest([]byte(d.Manifest(deployment)))
	if err != nil {
		return err
	}
	manifest["tags"] = map[string]string{"edited-by-hand": time.Now().UTC().Format(time.Kitchen)}
	edited, err := yaml.Marshal(manifest)
	if err != nil {
		return err
	}
	return d.SetManifest(deployment, string(edited))
}

// serveTrouble takes POST /TROUBLE/INSTANCE, with the name of one of some instances, or the id of any.
func (s *environment) serveTrouble(named ...*instance) *httptest.Server {
	mux := http.NewServeMux()
	var names []string
	for _, t := range slices.Concat(troubles, cures) {
		names = append(names, t.name)
		mux.HandleFunc("POST /"+t.name+"/{instance}", func(w http.ResponseWriter, r *http.Request) {
			id := r.PathValue("instance")
			if n := slices.IndexFunc(named, func(i *instance) bool { return i.name == id }); n >= 0 {
				id = named[n].id
			}
			deployments := s.director.Deployments()
			n := slices.IndexFunc(deployments, func(name string) bool { return strings.HasSuffix(name, "_"+id) })
			if n < 0 {
				http.Error(w, fmt.Sprintf("The director has no deployment for %.60q. Give an id that epoq instances lists.", id), http.StatusNotFound)
			} else if err := t.cause(s.director, deployments[n]); err != nil {
				http.Error(w, err.Error(), http.StatusConflict)
			} else {
				w.Header().Set("Content-Type", "text/plain; charset=utf-8")
				fmt.Fprintf(w, t.next+" --config %s\n", id, s.configWord())
			}
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Send a POST to /TROUBLE/INSTANCE, with one of "+strings.Join(names, ", ")+".", http.StatusNotFound)
	})
	return httptest.NewServer(http.NewCrossOriginProtection().Handler(mux))
}

func (s *environment) configWord() string {
	return scaffold.ShellWord(filepath.Join(s.dir, scaffold.Config))
}

// troubleHelp also writes the file with which the bosh CLI reaches the simulated director.
func (s *environment) troubleHelp(url string) (string, error) {
	commands := func(all []trouble) (lines string) {
		for _, t := range all {
			lines += fmt.Sprintf("curl -X POST %s/%-26s # %s\n", url, t.name+"/"+t.example, t.comment)
		}
		return lines
	}
	d, path := s.director, filepath.Join(s.dir, "bosh.env")
	login := fmt.Sprintf("export BOSH_ENVIRONMENT=%s BOSH_CLIENT=%s BOSH_CLIENT_SECRET=%s BOSH_CA_CERT=%s\n",
		d.URL(), d.Client(), scaffold.ShellWord(d.ClientSecret()), scaffold.ShellWord(d.CACert()))
	help := fmt.Sprintf(`Cause trouble, for any instance, and follow doctor's advice until it ends:

%s
epoq doctor --config %s
epoq log --config %[2]s

# Where the advice needs a tenant, or a bosh CLI that you lack. If you have one: source %s
%s`, commands(troubles), s.configWord(), scaffold.ShellWord(path), commands(cures))
	return help, os.WriteFile(path, []byte(login), 0o600)
}
