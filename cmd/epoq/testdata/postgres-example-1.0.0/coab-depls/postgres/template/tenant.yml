# What a tenant chooses. Each parameter has a default in the plans' schemas.
- type: replace
  path: /instance_groups/name=postgres/persistent_disk
  value: ((parameters.diskMb))
- type: replace
  path: /instance_groups/name=postgres/jobs/name=postgres/properties/databases/version?
  value: ((parameters.pgVersion))
- type: replace
  path: /instance_groups/name=postgres/jobs/name=postgres/properties/databases/max_connections?
  value: ((parameters.maxConnections))
- type: replace
  path: /instance_groups/name=postgres/jobs/name=postgres/properties/databases/databases/0/name
  value: ((parameters.database))
