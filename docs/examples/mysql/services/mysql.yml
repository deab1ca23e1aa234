model: pxc   # coab-depls/pxc/template/
alias: my
maintenance_info: {version: 1.0.0, description: pxc-release 2.0.8}
timeout: 2h

# Change these, and the cluster's zones, to what your director and its cloud config have.
vars:
  stemcell_version: "1.100"
  zones: [z1]
  network: default
  host: q-s0.mysql.default.((dns_name)).bosh   # "default" is the network
  vm_type: small
plans:
  single:
    vars: {nodes: 1}
  cluster:
    vars: {nodes: 3, zones: [z1, z2, z3]}

# MySQL fixes the case of table names at its first start.
parameter_rules: {diskMb: only_increase, lowerCaseTableNames: immutable}
rejected_upgrades_from_to: {cluster: [single]}

# Each binding is a user of its own.
database:
  driver: mysql
  host: ((host))
  port: 3306
  name: app
  admin: {username: epoq, password: ((admin_password))}
  ca_cert: ((server_tls.ca))

catalog:
  id: mysql-service
  name: mysql
  description: Dedicated MySQL 8.4, on Percona XtraDB Cluster
  bindable: true
  plan_updateable: true
  tags: [mysql, relational]
  plans:
  - id: 3d7a9c14-52e8-4b6f-a0c3-81f5e2d94b67
    name: single
    description: One node
    schemas: &schemas
      service_instance:
        create: &parameters
          parameters:
            $schema: http://json-schema.org/draft-04/schema#
            type: object
            additionalProperties: false
            properties:
              diskMb: {description: The size of each node's disk, type: integer, minimum: 10240, maximum: 1048576, default: 20480}
              maxConnections: {description: Connections at once, type: integer, minimum: 50, maximum: 5000, default: 500}
              lowerCaseTableNames: {description: Whether table names ignore case. It cannot be changed, type: boolean, default: false}
        update: *parameters
  - id: e09b46f2-8c31-47d5-b7a8-2f6c0d15a3e9
    name: cluster
    description: Three nodes, in three zones
    schemas: *schemas
