package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/epoq-broker/epoq/docs/examples"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

const (
	clusterPlan = "mysql-cluster-standard"
	schemaPlan  = "mysql-schema-standard"
)

// A clusterStory is a MySQL cluster, a schema on it, and their day-2 actions.
type clusterStory struct {
	story
	cluster, schema *instance
}

func (t story) cluster(ctx context.Context) error {
	c := newClusterStory(t)
	return steps(ctx, c.offer, c.createBoth, c.bindSchema, c.failBackup, c.backUp, c.restore, c.growDisk, c.rollOut, c.refuseShrink)
}

func newClusterStory(t story) clusterStory {
	return clusterStory{
		story:   t,
		cluster: &instance{"52d0b7c9-9e3f-4a16-8b75-c0a4e1f6d283", "db", clusterPlan, "1.0.0"},
		schema:  &instance{"a83f5e17-0c6d-4b92-97e8-4d1b2c3a5f60", "invoices", schemaPlan, ""},
	}
}

func (t clusterStory) offer(ctx context.Context) error {
	t.heading("The operator commits two more services: mysql-cluster, and mysql-schema as its child")
	t.director.AddRelease(simulator.Release{Name: "example-mysql", Version: "1.0.0"})
	return t.commit(ctx, "Add the MySQL services", func(clone string) error {
		example, err := fs.Sub(examples.Files, "nested-broker")
		if err == nil {
			err = os.CopyFS(clone, example)
		}
		if err != nil {
			return err
		}
		return editFiles(clone, strings.NewReplacer("https://mysql-brokers.example.com", t.director.BrokerURL()), "services/mysql-cluster.yml")
	})
}

func (t clusterStory) createBoth(ctx context.Context) error {
	t.heading("cf create-service mysql-cluster standard db")
	if err := t.createThroughCF(ctx, nil, t.cluster); err != nil {
		return err
	}
	parent, deployments := fmt.Sprintf(`{"parentReference":%q}`, t.cluster.id), len(t.director.Deployments())
	t.heading("cf create-service mysql-schema standard invoices -c '%s'", parent)
	if err := t.createThroughCF(ctx, []byte(parent), t.schema); err != nil {
		return err
	}
	if len(t.director.Deployments()) != deployments {
		return errors.New("the schema has got a deployment of its own")
	}
	t.say("director: no new deployment; the cluster's own broker made the schema")
	return nil
}

var passwordField = regexp.MustCompile(`"password":"[^"]+"`)

func (t clusterStory) bindSchema(ctx context.Context) error {
	t.heading("cf bind-service shop invoices")
	path := t.schema.path() + "/service_bindings/c7e19b40-58a2-4d36-b0f4-92d6a8c1e357?accepts_incomplete=true"
	binding, err := t.call(ctx, http.MethodPut, path, t.schema.bindBody(appGUID), http.StatusCreated)
	if err != nil {
		return err
	}
	if credentials := string(binding.Credentials); !strings.Contains(credentials, t.cluster.id) || !strings.Contains(credentials, t.schema.id) {
		return errors.New("the binding does not name the schema on the cluster")
	}
	t.say("PUT → 201 Created, by the cluster's broker:\n%s", passwordField.ReplaceAll(binding.Credentials, []byte(`"password":"***"`)))
	return nil
}

func (t clusterStory) failBackup(ctx context.Context) error {
	t.heading("A backup of db fails")
	defer t.director.Inject(simulator.Fault{At: simulator.Errand, Times: 1, ExitCode: 1, Stdout: "mysqldump: No space left on device\n"})()
	if _, err := t.epoq(ctx, 1, "action", "run", t.cluster.id, "backup", "--wait"); err != nil {
		return err
	}
	out, err := t.operatorRuns(ctx, 1, "doctor")
	if err == nil && !strings.Contains(out, "run-failed") {
		return errors.New("doctor does not report the backup that failed")
	}
	return err
}

func (t clusterStory) backUp(ctx context.Context) error {
	t.heading("A backup of db: POST .../extensions/backup/runs")
	runs := t.cluster.path() + "/extensions/backup/runs"
	run, err := t.call(ctx, http.MethodPost, runs, "", http.StatusAccepted)
	if err != nil {
		return err
	}
	t.say("POST → 202 Accepted, run %s", run.ID)
	if run, err = t.poll(ctx, runs+"/"+run.ID, func(run answer) bool { return run.State != "pending" && run.State != "in progress" }); err != nil {
		return err
	}
	if run.State != "succeeded" || run.ExitCode == nil {
		return fmt.Errorf("the backup should have succeeded, but is %s: %s", run.State, run.Description)
	}
	t.say("  %s, with exit code %d and the output:\n%s", run.State, *run.ExitCode, run.Output)
	t.heading("epoq action list %s", t.cluster.id)
	_, err = t.epoq(ctx, 0, "action", "list", t.cluster.id)
	return err
}

func (t clusterStory) restore(ctx context.Context) error {
	const request = `{"backup_id":"b1"}`
	t.heading("Only invoices is restored: epoq action run %s restore --path /restores --data '%s'", t.schema.id, request)
	out, err := t.epoq(ctx, 0, "action", "run", t.schema.id, "restore", "--path", "/restores", "--data", request)
	if err != nil {
		return err
	}
	var restore answer
	if json.Unmarshal([]byte(out), &restore) != nil || restore.State != "restored" {
		return errors.New("the schema was not restored")
	}
	return nil
}
