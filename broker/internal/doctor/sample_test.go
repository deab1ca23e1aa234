package doctor_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/brokertest"
	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/gitstore"
	"github.com/epoq-broker/epoq/gitstore/gitserver"
	"github.com/epoq-broker/epoq/templates"
	"github.com/epoq-broker/epoq/templates/record"
)

const sampleCache = `model: db
alias: c
maintenance_info: {version: 2.3.0}
catalog:
  id: cache-service
  name: cache
  description: A cache
  bindable: false
  plans: [{id: shared, name: shared, description: Shared}]
`

func sampleID(n int) string {
	sum := sha256.Sum256(fmt.Append(nil, n))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

// sampleFleet returns the commits that add ready instances, as if from requests.
// Every third is of the service cache. Of the others, one in four is at db's
// version 1.0.0 and the rest are behind it.
func sampleFleet(tb testing.TB, size int) (desired, actual gitstore.Change) {
	tb.Helper()
	desired.Message, actual.Message = "Add a fleet", "Deploy a fleet"
	desired.Write("services/cache.yml", []byte(sampleCache), 0o644)
	desired.Write(".epoq/models/db/0.9.0/frozen.json", []byte(`{"format": 1, "model": "db", "plans": ["small"]}`), 0o644)
	desired.Write(".epoq/models/db/0.9.0/template/db.yml", []byte("name: ((deployment_name))\n"), 0o644)
	reader := templates.NewReader("coab-depls", nil)
	uses := strings.Fields("orders billing catalog inventory search reports payments shipping reviews pricing audit")
	jobs := strings.Repeat("- name: group\n  jobs:\n  - {name: db, release: db, properties: {port: 5432, tls: true}}\n", 50)
	for n := range size {
		started := time.Now().Add(-time.Duration(3+n*37%2000) * time.Hour).UTC()
		organization, space := []string{"acme", "retail", "logistics", "finance"}[n%4], []string{"prod", "staging", "dev", "prod", "test"}[n%5]
		rec := &record.Record{
			InstanceID: sampleID(n), Deployment: "d_" + sampleID(n), Service: "db", ServiceID: "db-service", Platform: "cloudfoundry",
			Organization: "o1", Space: "s1", Context: map[string]any{"organization_name": organization, "space_name": space},
			Settings: record.ServiceSettings{Timeout: record.Duration(30 * time.Minute)},
		}
		values := record.Values{
			Epoq: completion.Next(started), PlanID: "small", Version: "0.9.0", Name: fmt.Sprintf("%s-%d", uses[n%len(uses)], n/len(uses)+1),
			Parameters: map[string]any{"size": json.Number("10")},
		}
		stemcell := "1.9"
		if n%3 == 2 {
			rec.Deployment, rec.Service, rec.ServiceID = "c_"+sampleID(n), "cache", "cache-service"
			values.PlanID, values.Version, stemcell = "shared", "2.3.0", "1.10"
		} else if n%4 == 0 {
			values.Version, stemcell = "1.0.0", "1.10"
		}
		values.Frozen = rec.Service + "/" + values.Version
		rec.Desired, rec.History = values, rec.History.With(values, record.Succeeded)
		rec.Operations = []record.Operation{{
			Kind: record.Create, Epoq: values.Epoq, User: "u1", Outcome: completion.Succeeded, Description: "The instance is ready.",
			Started: started, Deadline: started.Add(30 * time.Minute), Finished: started.Add(7 * time.Minute),
		}}
		var edits templates.Edits
		if err := edits.PutRecord(rec); err != nil {
			tb.Fatal(err)
		}
		for path, file := range edits.Write {
			desired.Write(path, file.Data, file.Mode)
		}
		paths := reader.Paths(rec.Deployment)
		desired.Write(paths.Vars, fmt.Appendf(nil, "epoq: %q\n", values.Epoq), 0o644)
		actual.Write(paths.Enable, []byte("---\n"), 0o644)
		actual.Write(paths.Manifest, fmt.Appendf(nil, "coab_completion_marker:\n  epoq: %q\ninstance_groups:\n%sname: %s\nstemcells:\n- {alias: default, os: ubuntu-jammy, version: %q}\n",
			values.Epoq, jobs, rec.Deployment, stemcell), 0o644)
	}
	return desired, actual
}

func sampleStores(b *testing.B, size int) (desired, actual *gitstore.Store) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	var changes [2]gitstore.Change
	changes[0], changes[1] = sampleFleet(b, size)
	must(brokertest.AddFixture(&changes[0]))
	var stores [2]*gitstore.Store
	for n, change := range changes {
		dir := filepath.Join(b.TempDir(), "repository.git")
		must(gitserver.Init(dir))
		store, err := gitstore.New(gitstore.Options{URL: dir})
		must(err)
		_, err = store.Update(b.Context(), func(*gitstore.Snapshot) (gitstore.Change, error) { return change, nil })
		must(err)
		stores[n] = store
	}
	return stores[0], stores[1]
}
