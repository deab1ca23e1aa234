package simulation

import (
	"fmt"
	"strconv"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/completion"
	"github.com/epoq-broker/epoq/operators/director/simulator"
)

const (
	root        = "coab-depls"
	serviceName = "db"
	// secretMark starts every password that a tenant chooses.
	secretMark = "hush-"
	// Each errand has one purpose, so that the director's list of tasks tells them apart.
	preUpgrade, preDelete, onRequest, onSchedule = "snapshot", "last-backup", "dump", "backup"
)

func versionOf(release int) string { return fmt.Sprintf("1.%d.0", release) }

// serviceFiles returns the service file and the model of a release.
func (s scenario) serviceFiles(release int) map[string]string {
	file, postDeploy := fmt.Sprintf(serviceFile, versionOf(release), timeout, maxInstances, maxPerOrg, pollingDuration/time.Second), ""
	if s.backups { // once, two minutes after virtual time begins
		file += `- {id: "urn:osbext:backup:v1", path: /backup, description: Back up, errand: backup, schedule: "2 0 1 1 *", spread: 2m}` + "\n"
	}
	if s.smokeTests {
		postDeploy = "smoke-tests"
	}
	file += fmt.Sprintf("errands: {pre_upgrade: [%s], post_deploy: [%s], pre_delete: [%s]}\n", preUpgrade, postDeploy, preDelete)
	if s.retention > 0 {
		file += fmt.Sprintf("retain_deleted: %s\n", s.retention)
	}
	if s.autoUpgrade {
		file += fmt.Sprintf("auto_upgrade:\n  max_in_flight: %d\n  max_failures: %d\n", s.maxInFlight, maxFailures)
		if s.window != always {
			file += fmt.Sprintf("  window: %q\n  window_length: 1m\n", s.window)
		}
	}
	manifest := fmt.Sprintf(model, release)
	if s.usesName {
		manifest += "tags: {name: ((context.name))}\n"
	}
	return map[string]string{"services/db.yml": file, root + "/db/template/db.yml": manifest}
}

const serviceFile = `model: db
alias: d
maintenance_info: {version: %s}
timeout: %s
max_instances: %d
max_instances_per_org: %d
maintenance_windows: true
parameter_rules: {disk: only_increase}
secret_parameters: [password]
rejected_upgrades_from_to: {large: [small]}
plans: {small: {vars: {nodes: 1}}, large: {vars: {nodes: 2}}}
credentials: {password: ((parameters.password))}
catalog:
  id: db
  name: db
  description: A database
  bindable: true
  plan_updateable: true
  plans:
  - id: small
    name: small
    description: One node
    maximum_polling_duration: %d
    schemas: &schemas
      service_instance:
        create: &schema
          parameters:
            $schema: http://json-schema.org/draft-04/schema#
            additionalProperties: false
            properties: {disk: {type: integer}, connections: {type: integer}, password: {type: string}}
        update: *schema
  - {id: large, name: large, description: Two nodes, schemas: *schemas}
extensions:
- {id: "urn:osbext:dump:v1", path: /dump, description: Dump, errand: dump}
`

const model = `name: ((deployment_name))
stemcells: [{alias: default, os: ubuntu-jammy, version: "1"}]
releases: [{name: db, version: "%d"}]
instance_groups:
- name: db
  instances: ((nodes))
  stemcell: default
  persistent_disk: ((parameters.disk))
  jobs:
  - {name: db, release: db, properties: {connections: ((parameters.connections)), password: ((parameters.password))}}
  - {name: smoke-tests, release: db}
  - {name: snapshot, release: db}
  - {name: last-backup, release: db}
  - {name: dump, release: db}
  - {name: backup, release: db}
`

// A state is what a manifest makes of an instance.
type state struct {
	epoq                 completion.Epoq
	disk, nodes, release int
	// settings are by the names that a request has for them.
	settings map[string]string
}

func (s state) String() string {
	return fmt.Sprintf("epoq %s, release %d, %d nodes, disk %d", s.epoq, s.release, s.nodes, s.disk)
}

// stateOf reads a manifest that the director was given, and looks its password up as the director would.
func stateOf(manifest string, director *simulator.Director, deployment string) state {
	var m struct {
		Releases []struct{ Version string }
		Groups   []struct {
			Instances int
			Disk      int `yaml:"persistent_disk"`
			Jobs      []struct{ Properties map[string]string }
		} `yaml:"instance_groups"`
		Marker struct {
			Epoq    string
			Plan    string `yaml:"plan_id"`
			Context struct{ Name string }
		} `yaml:"coab_completion_marker"`
	}
	must(yaml.Unmarshal([]byte(manifest), &m))
	epoq, err := completion.ParseEpoq(m.Marker.Epoq)
	must(err)
	release, err := strconv.Atoi(m.Releases[0].Version)
	must(err)
	group := m.Groups[0]
	settings := group.Jobs[0].Properties
	settings["plan"], settings["name"] = m.Marker.Plan, m.Marker.Context.Name
	settings["password"] = secretAt(director, deployment, settings["password"])
	return state{epoq, group.Disk, group.Instances, release, settings}
}
