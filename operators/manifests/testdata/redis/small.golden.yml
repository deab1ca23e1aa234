coab_completion_marker:
  context:
    name: orders db (prod)
    organization_guid: o1
    platform: cloudfoundry
    space_guid: s1
    user_guid: u1
  deployment_name: r_7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21
  epoq: "3.1798190000"
  instance_id: 7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21
  maintenance_info:
    version: 1.0.0
  parameters:
    cacheSizeMb: 64
    evictionPolicy: allkeys-lru
  plan_id: small
  service_id: redis-service
instance_groups:
- azs:
  - z1
  instances: 1
  jobs:
  - name: bpm
    release: bpm
  - name: redis
    properties:
      password: ((redis_password))
      redis:
        raw_config: |
          maxmemory 64mb
          maxmemory-policy allkeys-lru
    release: redis
  name: redis
  networks:
  - name: default
  persistent_disk: 2048
  stemcell: default
  vm_type: default
name: r_7c1d6f0e-2b4a-4c57-9d3e-5a8b1f0c9e21
releases:
- name: redis
  version: 15.3.5
- name: bpm
  version: 1.2.17
stemcells:
- alias: default
  os: ubuntu-jammy
  version: "1.719"
update:
  canaries: 1
  canary_watch_time: 5000-60000
  max_in_flight: 1
  update_watch_time: 5000-60000
variables:
- name: redis_password
  type: password
