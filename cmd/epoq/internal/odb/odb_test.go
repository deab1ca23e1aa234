package odb

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/epoq-broker/epoq/templates/service"
)

const (
	small = "instances: 1, vm_type: small, persistent_disk_type: 1GB, azs: [z1]"
	large = "instances: 3, vm_type: large, persistent_disk_type: 10GB, azs: [z1, z2]"
)

// manifest has ID wherever the instance's id goes.
func manifest(machines, properties string) string {
	return fmt.Sprintf(`name: service-instance_ID
releases: [{name: redis, version: 15.3.5, url: "https://user:releases-SECRET@example.com/r.tgz", sha1: a}]
stemcells: [{alias: only, os: ubuntu-jammy, version: "1.719"}]
instance_groups:
- {name: redis, %s, networks: [{name: default}], stemcell: only, jobs: [{name: redis, release: redis, properties: {redis: {%s}}}]}
variables: [{name: tls, type: certificate, options: {common_name: q-s0.redis.default.service-instance-ID.bosh}}]
`, machines, properties)
}

// convert returns the files by path, and the report.
func convert(t *testing.T, manifests ...string) (map[string]string, *Import) {
	t.Helper()
	data, err := os.ReadFile("testdata/broker.yml")
	if err != nil {
		t.Fatal(err)
	}
	c, err := ReadConfig("broker.yml", data)
	if err != nil {
		t.Fatal(err)
	}
	deployments := map[string][]byte{}
	for n, text := range manifests {
		id := fmt.Sprintf("instance-%d", n)
		deployments["service-instance_"+id] = []byte(strings.ReplaceAll(text, "ID", id))
	}
	result, err := c.Convert(deployments, "coab-depls")
	if err != nil {
		t.Fatal(err)
	}
	report, _ := json.Marshal(result)
	files := map[string]string{}
	for _, file := range result.Files {
		files[file.Path] = string(file.Data)
	}
	if all := fmt.Sprint(files, string(report)); strings.Contains(all, "SECRET") {
		t.Fatalf("a secret has got through:\n%s", all)
	}
	return files, result
}

func TestAnImportOfSeveralDeployments(t *testing.T) {
	properties := func(password, more string) string {
		return fmt.Sprintf("password: %[1]s, replica: {login: %[1]s, url: 'redis://:%[1]s@ID'}, key: ((tls.private_key)), "+
			"admin: ((/odb/cache-service/service-instance_ID/admin)), port: 6379, %s", password, more)
	}
	files, result := convert(t,
		manifest(small, properties("first-SECRET", "clients: 10, save: 'yes', policy: noeviction, node: a-SECRET")),
		manifest(small, properties("second-SECRET", "clients: 20, save: 'yes', policy: noeviction, node: b-SECRET")),
		manifest(small, properties("third-SECRET", "clients: 20, save: 'yes', policy: noeviction, node: c-SECRET, own-SECRET: 1")),
		manifest(large, properties("fourth-SECRET", "clients: 500, save: 'no', policy: allkeys-lru, node: d-SECRET")),
		manifest(small, "admin: ((/odb/another-service/service-instance_ID/admin))"),
		strings.ReplaceAll(manifest(small, "a: b"), "name: redis", "name: kafka"),
		manifest(small, "a: b")+"coab_completion_marker: {}",
	)
	report, _ := json.MarshalIndent(result, "", "  ")
	got := string(report) + "\n"
	for _, file := range result.Files {
		got += "==> " + file.Path + "\n" + files[file.Path]
	}
	want, _ := os.ReadFile("testdata/several.golden")
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("testdata/several.golden (-want +got):\n%s", diff)
	}
}

// With one deployment nothing differs, so only its looks tell a secret.
func TestASecretIsKnownByItsLooks(t *testing.T) {
	for properties, secret := range map[string]string{
		"admin_pw: hunter":                               "hunter",
		"erlang_cookie: hunter":                          "hunter",
		"credentials: {first: [hunter]}":                 "hunter",
		"passcode: 424242":                               "424242",
		"uri: 'amqp://me:hunter@host'":                   "hunter",
		`config: "port 1\nrequirepass hunter"`:           "hunter",
		"args: [--password, hunter]":                     "hunter",
		"a: 9f86d081884c":                                "9f86d081884c",
		"a: kXqTzPwLmNbV":                                "kXqTzPwLmNbV",
		"a: xkqzjwvbnmplrtsdfghy":                        "xkqzjwvbnmplrtsdfghy",
		"a: 7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21":        "7c1d6f0e",
		`a: "-----BEGIN RSA PRIVATE KEY-----\nhunter\n"`: "hunter",
		"password: hunter, motd: 'log in with hunter'":   "hunter",
	} {
		if files, result := convert(t, manifest(small, properties)); strings.Contains(fmt.Sprint(files, result.Notes), secret) {
			t.Errorf("%s is in the draft", properties)
		}
	}
	const settings = "dir: /var/vcap/store/redis, policy: volatile-lru, tls: TLSv1.2, level: WARNING, host: 10.0.0.1, auth: 'yes', max_tokens: 5, password_min_length: 12, class: RoundRobin"
	if _, result := convert(t, manifest(small, settings)); len(result.Generated) > 0 {
		t.Errorf("settings were taken for secrets: %v", result.Generated)
	}
}

func TestWithNoDeploymentThereIsOnlyAServiceFile(t *testing.T) {
	files, _ := convert(t)
	svc, err := service.Parse("services/p-cache.yml", []byte(files["services/p-cache.yml"]))
	if err != nil || len(files) != 1 || svc.Plan("large-id").Version() != "1.5.0" || *svc.Plan("small-id").MaxInstances != 1 {
		t.Errorf("got %v: %v", files, err)
	}
}

func TestAFaultInTheConfigurationQuotesNothing(t *testing.T) {
	for text, want := range map[string]string{
		"service_catalog: {id: a}\nbosh: SECRET":      "line 2",
		"bosh: {url: *SECRET}":                        "not valid YAML",
		"instance_groups: [{name: SECRET}]":           "/var/vcap/jobs/broker/config/broker.yml",
		"service_catalog: {id: a, plans: [null, {}]}": "empty item",
	} {
		if _, err := ReadConfig("broker.yml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
