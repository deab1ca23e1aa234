package simulation

import (
	"fmt"
	"strconv"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/epoq-broker/epoq/completion"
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

// An offering is a service, by its id and the name of its file.
type offering string

const (
	database offering = serviceName
	standby  offering = "standby" // a child with a deployment of its own
	schema   offering = "schema"  // a child that its parent's broker makes
)

// errands says which of those that protect data the services have.
type errands struct{ preUpgrade, preDelete bool }

func onlyIf(wanted bool, text string) string {
	if wanted {
		return text
	}
	return ""
}

// serviceFiles returns the service files and the model of a release. A linked model has editions instead.
func (w *world) serviceFiles(release, edition int) map[string]string {
	deployed := fmt.Sprintf(deployedSettings, versionOf(release), timeout,
		onlyIf(w.errands.preUpgrade, preUpgrade), onlyIf(w.smokeTests, "smoke-tests"), onlyIf(w.errands.preDelete, preDelete))
	deployed += onlyIf(w.backups, scheduledBackup)
	deployed += onlyIf(w.has(backedUp), fmt.Sprintf(backupSettings, backupTimeout, w.backsUpFirst()))
	deployed += onlyIf(w.retention > 0, fmt.Sprintf("retain_deleted: %s\n", w.retention))
	deployed += onlyIf(w.has(linkedModels), "layout: linked\n")
	deployed += onlyIf(w.has(dashboards), "dashboard: true\n")

	db := deployed + fmt.Sprintf(serviceFile, maxInstances, maxPerOrg, pollingDuration/time.Second)
	if w.has(nestedBrokers) {
		db += `nested_broker: {url: "https://` + nestedHost + `/((deployment_name))", forward_updates: true}` + "\n"
	} else {
		db += credentials
	}
	if w.autoUpgrade {
		db += fmt.Sprintf("auto_upgrade:\n  max_in_flight: %d\n  max_failures: %d\n", w.maxInFlight, maxFailures)
		db += onlyIf(w.window != always, fmt.Sprintf("  window: %q\n  window_length: 1m\n", w.window))
	}
	files := map[string]string{
		"services/db.yml":                       db,
		root + "/db/template/db.yml":            w.model(release, edition),
		root + "/db/template/db-vars.yml":       "nodes: 1\n",
		root + "/db/template/db-vars_large.yml": "nodes: 2\n",
	}
	for _, child := range w.childOfferings() {
		settings := fmt.Sprintf("timeout: %s\n", timeout)
		if child == standby {
			settings = deployed + credentials + "alias: s\n"
		}
		files["services/"+string(child)+".yml"] = settings + fmt.Sprintf(childFile, child, pollingDuration/time.Second)
	}
	return files
}

func (w *world) model(release, edition int) string {
	if w.has(linkedModels) { // another release would reach every instance at once, with no errand before it
		release = 1
	}
	source := onlyIf(w.has(uploads), fmt.Sprintf(`, url: "%s", sha1: "%040d"`, releaseURL(release), release))
	return fmt.Sprintf(model, release, source, edition) + onlyIf(w.usesName, "tags: {name: ((context.name))}\n")
}

func releaseURL(release int) string { return fmt.Sprintf("https://releases.invalid/db?v=%d", release) }

const (
	credentials = "credentials: {password: ((parameters.password))}\n"
	// scheduledBackup is due once, two minutes after virtual time begins.
	scheduledBackup = `- {id: "urn:osbext:backup:v1", path: /backup, description: Back up, errand: backup, schedule: "2 0 1 1 *", spread: 2m}` + "\n"
)

const deployedSettings = `model: db
maintenance_info: {version: %s}
timeout: %s
errands: {pre_upgrade: [%s], post_deploy: [%s], pre_delete: [%s]}
maintenance_windows: true
parameter_rules: {disk: only_increase}
extensions:
- {id: "urn:osbext:dump:v1", path: /dump, description: Dump, errand: dump, tenants: true}
`

const childFile = `parent: {services: [db]}
secret_parameters: [password]
catalog:
  id: %[1]s
  name: %[1]s
  description: A child
  bindable: true
  plans:
  - id: %[1]s-plan
    name: only
    description: The only plan
    maximum_polling_duration: %[2]d
    schemas:
      service_instance:
        create: &schema
          parameters:
            $schema: http://json-schema.org/draft-04/schema#
            properties: {disk: {type: integer}, connections: {type: integer}, password: {type: string}}
        update: *schema
`

const serviceFile = `alias: d
max_instances: %d
max_instances_per_org: %d
secret_parameters: [password]
rejected_upgrades_from_to: {large: [small]}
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
`

const model = `name: ((deployment_name))
stemcells: [{alias: default, os: ubuntu-jammy, version: "1"}]
releases: [{name: db, version: "%d"%s}]
instance_groups:
- name: db
  instances: ((nodes))
  stemcell: default
  persistent_disk: ((parameters.disk))
  jobs:
  - {name: db, release: db, properties: {connections: ((parameters.connections)), password: ((parameters.password))}}
  - {name: smoke-tests, release: db, properties: {edition: "%d"}}
  - {name: snapshot, release: db}
  - {name: last-backup, release: db}
  - {name: dump, release: db}
  - {name: backup, release: db}
`

// A state is what a manifest makes of an instance.
type state struct {
	epoq                 completion.Epoq
	disk, nodes, release int
	edition              int
	// settings are by the names that a request has for them.
	settings map[string]string
}

func (s state) String() string {
	return fmt.Sprintf("epoq %s, release %d, edition %d, %d nodes, disk %d", s.epoq, s.release, s.edition, s.nodes, s.disk)
}

// stateOf reads a manifest that the director was given, and looks its password up as the director would.
func (w *world) stateOf(manifest, deployment string) state {
	var m struct {
		Releases []struct{ Version string }
		Groups   []struct {
			Instances int
			Disk      int `yaml:"persistent_disk"`
			Jobs      []struct{ Properties map[string]string }
		} `yaml:"instance_groups"`
		Marker struct {
			Epoq        string
			Plan        string `yaml:"plan_id"`
			Context     struct{ Name string }
			Maintenance struct{ Version string } `yaml:"maintenance_info"`
		} `yaml:"coab_completion_marker"`
	}
	must(yaml.Unmarshal([]byte(manifest), &m))
	epoq, err := completion.ParseEpoq(m.Marker.Epoq)
	must(err)
	release, err := strconv.Atoi(m.Releases[0].Version)
	must(err)
	if w.has(linkedModels) {
		release = releaseOf(m.Marker.Maintenance.Version)
	}
	group := m.Groups[0]
	edition, err := strconv.Atoi(group.Jobs[1].Properties["edition"])
	must(err)
	settings := group.Jobs[0].Properties
	settings["plan"], settings["name"] = m.Marker.Plan, m.Marker.Context.Name
	settings["password"] = secretAt(w.directorOf(w.instanceOf(deployment)), deployment, settings["password"])
	return state{epoq, group.Disk, group.Instances, release, edition, settings}
}
