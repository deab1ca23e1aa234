# A service with a nested broker, an errand and a proxy: a MySQL cluster with backups.
# Its BOSH release does not exist. It stands for one of your own.
model: mysql
alias: m
maintenance_info:
  version: 1.0.0
  description: Stemcell ubuntu-jammy 1.719
timeout: 1h   # of each operation, and of each backup

# A tenant can neither shrink the disk, nor change what MySQL fixes at its first start.
parameter_rules: {diskMb: only_increase, lowerCaseTableNames: immutable}

# No version changes without a fresh backup. If that fails, the cluster stays as it is.
errands:
  pre_upgrade: [{name: backup, instances: [broker/0]}]

# The broker inside each cluster makes its schemas and bindings. Its login is
# in epoq.yml, under nested_brokers.mysql-cluster.
nested_broker:
  url: https://mysql-brokers.example.com/((deployment_name))
  service_id: mysql
  plan_id: mysql-dedicated

extensions:
- id: urn:osbext:mysql-backup:v1
  path: /backup
  description: Back up every schema of the cluster
  errand: backup
  schedule: "0 3 * * *"   # UTC; the clusters start over the hour that follows

# A restore needs to be told which backup, and an errand takes no arguments.
- id: urn:osbext:mysql-restore:v1
  path: /restore
  description: List the backups, and restore the whole cluster from one
  proxy:
    path: /admin
    openapi: services/openapi/mysql-restore.yml

catalog:
  id: mysql-cluster-service
  name: mysql-cluster
  description: Dedicated MySQL cluster
  bindable: true
  tags: [mysql]
  plans:
  - id: mysql-cluster-standard
    name: standard
    description: Three nodes
    schemas:
      service_instance:
        create:
          parameters: &parameters
            $schema: http://json-schema.org/draft-04/schema#
            type: object
            additionalProperties: false
            properties:
              diskMb:
                description: The disk of each node, in megabytes. It can only grow
                type: integer
                default: 20480
                minimum: 10240
                maximum: 1048576
              lowerCaseTableNames:
                description: Whether table names ignore case. It cannot be changed
                type: boolean
                default: false
              backupsKept:
                description: How many backups to keep
                type: integer
                default: 7
                minimum: 1
                maximum: 60
        update:
          parameters: *parameters
