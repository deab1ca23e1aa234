# Gives the server more memory for its buffers, and statistics of its statements.
- type: replace
  path: /instance_groups/name=postgres/jobs/name=postgres/properties/databases/additional_config?/shared_buffers
  value: ((shared_buffers))
- type: replace
  path: /instance_groups/name=postgres/jobs/name=postgres/properties/databases/collect_statement_statistics?
  value: true
