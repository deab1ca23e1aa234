broker: {port: 8080, username: broker, password: brokers-SECRET, enable_plan_schemas: true}
bosh:
  url: https://127.0.0.1:25555
  authentication: {uaa: {client_credentials: {client_id: odb, client_secret: directors-SECRET}}}
credhub: {api_url: "https://credhub.example.com", client_secret: credhubs-SECRET}
service_adapter: {path: /var/vcap/packages/odb-service-adapter/bin/service-adapter}
service_deployment:
  releases: [{name: redis, version: "15.3.5", jobs: [redis]}]
  stemcells: [{os: ubuntu-jammy, version: "1.719"}]
service_catalog:
  id: cache-service
  service_name: p.Cache
  service_description: A cache of your own
  bindable: true
  plan_updatable: true
  tags: [redis]
  metadata: {display_name: Cache, image_url: "", shareable: true}
  dashboard_client: {id: dashboard, secret: dashboards-SECRET}
  global_properties: {license: licenses-SECRET}
  global_quotas: {service_instance_limit: 2, resources: {ips: {limit: 10}}}
  maintenance_info: {version: 1.4.0, private: {key: privates-SECRET}}
  plans:
  - plan_id: small-id
    name: small
    description: One node
    quotas: {service_instance_limit: 1}
    properties: {policy: noeviction}
    lifecycle_errands:
      post_deploy: [{name: smoke, instances: [redis/0]}]
    instance_groups:
    - {name: redis, instances: 1, vm_type: small, persistent_disk_type: 1GB, networks: [default], azs: [z1]}
  - plan_id: large-id
    name: large
    description: Three nodes
    free: false
    metadata: {costs: [{amount: {usd: 9.5}, unit: MONTHLY}]}
    properties: {policy: allkeys-lru}
    maintenance_info: {version: 1.5.0}
    instance_groups:
    - {name: redis, instances: 3, vm_type: large, persistent_disk_type: 10GB, networks: [default], azs: [z1, z2]}
  - plan_id: unused-id
    name: unused
    description: No disk
    instance_groups:
    - {name: redis, instances: 1, vm_type: tiny, networks: [default], azs: [z1]}
