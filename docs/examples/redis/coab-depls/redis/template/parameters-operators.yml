# Appends the tenant's parameters to redis.conf. The schemas in
# services/redis.yml give the defaults and allow only an integer and a listed
# word, so a tenant cannot add directives.
- type: replace
  path: /instance_groups/name=redis/jobs/name=redis/properties/redis?/raw_config
  value: |
    maxmemory ((parameters.cacheSizeMb))mb
    maxmemory-policy ((parameters.evictionPolicy))
