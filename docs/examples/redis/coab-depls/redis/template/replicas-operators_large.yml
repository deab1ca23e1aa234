# For the large plan only, as there is no replicas-operators.yml for the others.
# The first node is the primary; its replicas run in other zones.
- type: replace
  path: /instance_groups/name=redis/azs
  value: [z1, z2, z3]

- type: replace
  path: /instance_groups/name=redis/jobs/name=redis/properties/redis?/replication
  value: true
