# What tenants see in the marketplace, and which model deploys it.
model: redis      # coab-depls/redis/template/
alias: r          # deployments are named r_<instance id>
layout: pinned    # an instance changes only when it is upgraded

# Raise the version with every change to the model, to offer it as an upgrade.
maintenance_info:
  version: 1.0.0
  description: Stemcell ubuntu-jammy 1.719

timeout: 30m

# It is a cache, so a tenant may make a change that loses its data. Remove
# this for a Redis that holds data, and such changes are refused.
disposable: true

# What a large instance holds may not fit in a small one's memory.
rejected_upgrades_from_to:
  large: [small]

# What a binding returns. The password is read from the director's CredHub.
# The host is the first node in BOSH DNS.
credentials:
  host: q-i0.redis.default.((dns_name)).bosh
  port: 6379
  password: ((redis_password))

catalog:
  id: redis-service
  name: redis
  description: Dedicated Redis
  bindable: true
  plan_updateable: true
  tags: [redis, cache]
  metadata:
    displayName: Redis
    longDescription: A Redis cache on virtual machines of its own, deployed by BOSH.
    documentationUrl: https://redis.io/docs/
  plans:
  - id: small
    name: small
    description: One node
    metadata:
      displayName: Small
      bullets: [One node, Up to 512 MB of cache]
    schemas:
      service_instance:
        create:
          # The model reads both parameters, so each needs a default.
          parameters: &small-parameters
            $schema: http://json-schema.org/draft-04/schema#
            type: object
            additionalProperties: false
            properties:
              cacheSizeMb:
                description: Memory for data, in megabytes
                type: integer
                default: 64
                minimum: 1
                maximum: 512
              evictionPolicy: &eviction-policy
                description: Which keys to drop when the cache is full
                type: string
                default: allkeys-lru
                enum:
                - allkeys-lru
                - allkeys-lfu
                - allkeys-random
                - volatile-lru
                - volatile-lfu
                - volatile-random
                - volatile-ttl
                - noeviction
        update:
          parameters: *small-parameters

  - id: large
    name: large
    description: Three nodes
    metadata:
      displayName: Large
      bullets: [One primary and two replicas, Up to 8 GB of cache]
    schemas:
      service_instance:
        create:
          parameters: &large-parameters
            $schema: http://json-schema.org/draft-04/schema#
            type: object
            additionalProperties: false
            properties:
              cacheSizeMb:
                description: Memory for data on each node, in megabytes
                type: integer
                default: 64
                minimum: 1
                maximum: 8192
              evictionPolicy: *eviction-policy
        update:
          parameters: *large-parameters
