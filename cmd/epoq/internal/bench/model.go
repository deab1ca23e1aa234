package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

const (
	serviceID = "store-service"
	planID    = "small"
	version   = "1.0.0"
	alias     = "s"

	// With the model's four other files and the two that the broker adds, these
	// give an instance 31 files.
	opsFiles = 25
	// These make the rendered manifest about 20 KB.
	manifestJobs, manifestJobProperties, opsJobProperties = 6, 23, 5
)

const serviceFile = `model: store
alias: ` + alias + `
layout: pinned
maintenance_info: {version: ` + version + `}
catalog:
  id: ` + serviceID + `
  name: store
  description: A dedicated data store
  bindable: false
  plan_updateable: true
  plans:
  - id: ` + planID + `
    name: small
    description: One node
    schemas:
      service_instance:
        create:
          parameters: &parameters
            $schema: http://json-schema.org/draft-04/schema#
            type: object
            additionalProperties: false
            properties:
              database: {type: string, pattern: "^[a-z0-9_]+$"}
              cacheSizeMb: {type: integer, default: 64, minimum: 1}
        update:
          parameters: *parameters
  - {id: large, name: large, description: Three nodes}
`

const manifestHead = `name: ((deployment_name))
stemcells:
- {alias: default, os: ubuntu-jammy, version: "1.719"}
releases:
- {name: store, version: "36.19.0"}
update: {canaries: 1, max_in_flight: 1, canary_watch_time: 5000-60000, update_watch_time: 5000-60000}
variables:
- {name: admin_password, type: password}
instance_groups:
- name: store
  instances: ((nodes))
  azs: [z1]
  vm_type: ((vm_type))
  persistent_disk: ((disk_mb))
  stemcell: default
  networks:
  - name: default
  jobs:
  - name: store
    release: store
    properties:
      database: ((parameters.database))
      cache_size_mb: ((parameters.cacheSizeMb))
      admin_password: ((admin_password))
`

var words = strings.Fields(`audit backup buffer cache client cluster connection disk engine flush health index
	interval journal limit listener lock metrics monitor network peer pool proxy query queue quorum replica
	retention retry route schedule server session snapshot socket storage syslog table thread timeout`)

// modelFiles returns what an operator has written to the templates repository.
// It is the same in every run.
func modelFiles() files {
	random := rand.New(rand.NewPCG(1, 1))
	const dir = root + "/store/"
	model := files{
		"services/store.yml":                  serviceFile,
		dir + "deployment-dependencies.yml":   "deployment:\n  bosh-deployment:\n    releases:\n      store: {repository: example/store-release}\n",
		dir + "template/store.yml":            manifestHead,
		dir + "template/store-vars.yml":       "nodes: 1\nvm_type: default\ndisk_mb: 2048\n",
		dir + "template/store-vars_large.yml": "nodes: 3\nvm_type: large\ndisk_mb: 20480\n",
	}
	for n := range manifestJobs {
		model[dir+"template/store.yml"] += "  - " + job(random, words[n], manifestJobProperties)
	}
	for n := range opsFiles {
		name := words[manifestJobs+n]
		model[fmt.Sprintf("%stemplate/%02d-add-%s-operators.yml", dir, n, name)] =
			"- type: replace\n  path: /instance_groups/name=store/jobs/-\n  value:\n    " + job(random, name, opsJobProperties)
	}
	return model
}

// job returns the YAML of a job, indented by four spaces after its first line.
// About one property in five depends on the instance.
func job(random *rand.Rand, name string, properties int) string {
	word := func() string { return words[random.IntN(len(words))] }
	var text strings.Builder
	fmt.Fprintf(&text, "name: %s\n    release: store\n    properties:\n", name)
	for n := range properties {
		var value string
		switch random.IntN(10) {
		case 0:
			value = "https://" + word() + "-((instance_id)).internal.example.com"
		case 1:
			value = "/var/vcap/store/((deployment_name))/" + word()
		case 2, 3:
			value = fmt.Sprintf("sha256:%016x%016x", random.Uint64(), random.Uint64())
		case 4, 5:
			value = fmt.Sprint(random.IntN(65536))
		default:
			value = fmt.Sprintf("/var/vcap/jobs/%s/config/%s/%s.conf", name, word(), word())
		}
		fmt.Fprintf(&text, "      %s_%s_%d: %s\n", word(), word(), n, value)
	}
	return text.String()
}
