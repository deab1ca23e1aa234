# One PostgreSQL server, for cloudfoundry/postgres-release. Like an upstream
# manifest it knows nothing of Epoq, and `bosh deploy` takes it as it is.
name: postgres

stemcells:
- {alias: default, os: ubuntu-noble, version: ((stemcell_version))}

# Upload this to the director, or add its url and sha1.
releases:
- {name: postgres, version: "56.0.4"}

instance_groups:
- name: postgres
  instances: 1
  azs: [((zone))]
  networks: [{name: ((network))}]
  stemcell: default
  vm_type: ((vm_type))
  persistent_disk: 10240
  jobs:
  - name: postgres
    release: postgres
    properties:
      databases:
        port: ((port))
        trust_local_connections: false
        databases: [{name: ((database))}]
        roles: [{name: ((role)), password: ((role_password))}]

variables:
- {name: role_password, type: password}

# A major upgrade copies the data, which takes its time.
update: {canaries: 1, max_in_flight: 1, canary_watch_time: 10000-900000, update_watch_time: 10000-900000}
