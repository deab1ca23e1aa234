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

# The commands handle one schema, so children use them too. They go through the proxy, to the node that apps use.
backups:
  schedule: "0 3 * * *"
  # tenants: true   # with "dashboard: true" in this file, tenants back up and restore on their own
  machine: mysql/first
  backup: |
    PATH=/var/vcap/packages/percona-xtradb-cluster-8.4/bin:$PATH
    export MYSQL_PWD=((database.admin.password))
    login=(--no-defaults --host=127.0.0.1 --port=((database.port)) --user=((database.admin.username)) --max-allowed-packet=1G)
    mysql "${login[@]}" --skip-column-names --execute="SELECT CONCAT('ALTER DATABASE COLLATE ', @@collation_database, ';')" ((database.name))
    mysqldump "${login[@]}" --single-transaction --routines --events --hex-blob --skip-add-locks --no-tablespaces \
      --loose-set-gtid-purged=OFF ((database.name))
  # A dump holds a tenant's code, so it runs as a user like a binding's. MySQL has no transactions for this.
  restore: |
    PATH=/var/vcap/packages/percona-xtradb-cluster-8.4/bin:$PATH
    # With --binary-mode, a dump cannot make the client run a program.
    sql() { mysql --no-defaults --host=127.0.0.1 --port=((database.port)) --max-allowed-packet=1G --binary-mode --local-infile=0 "$@" ((database.name)); }
    admin() { MYSQL_PWD=((database.admin.password)) sql --user=((database.admin.username)) --skip-column-names --execute="$1" </dev/null; }

    # An app's open transaction would hold the restore up. A session may have ended by itself meanwhile.
    sessions=$(admin 'SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()')
    for id in $sessions; do admin "KILL $id" || true; done
    {
      printf 'DROP DATABASE `%s`; CREATE DATABASE `%s`;\nUSE `%s`;\n' ((database.name)) ((database.name)) ((database.name))
      # The users who made views and routines may be gone, and a copy's schema has another name.
      LC_ALL=C sed -E -e '/^(\/\*!|CREATE DEFINER)/s/DEFINER=`[^`]*`@`[^`]*`//' -e 's/^ALTER DATABASE `[^`]*`/ALTER DATABASE/'
    } | MYSQL_PWD=((binding.password)) sql --user=((binding.username))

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
