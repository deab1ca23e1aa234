# One server: postgres-release has no replication, so there is no cluster plan.
model: postgres   # coab-depls/postgres/template/, where the paths below start
alias: pg
maintenance_info: {version: 1.1.0, description: postgres-release 56.0.4}
timeout: 1h

manifest: base/server.yml
ops: [base/operations/tls.yml, tenant.yml]
# Change the first four to what your director and its cloud config have.
vars:
  stemcell_version: "1.100"
  zone: z1
  network: default
  vm_type: small
  port: 5432
  role: app
  host: q-s0.postgres.default.((dns_name)).bosh   # "default" is the network
plans:
  large:
    ops: [base/operations/tuning.yml]
    vars: {vm_type: large, shared_buffers: 2GB}

# PostgreSQL cannot go back to an earlier major version, and another name would be an empty database.
parameter_rules: {diskMb: only_increase, pgVersion: only_increase, database: immutable}
rejected_upgrades_from_to: {large: [small]}

# Each binding is a user of its own.
database:
  driver: postgres
  host: ((host))
  port: ((port))
  name: ((parameters.database))
  admin: {username: epoq, password: ((admin_password))}
  ca_cert: ((server_tls.ca))
  owner: ((role))   # bindings of version 1.0.0 all log in as this role, and it owns what they made

# The commands handle one database, so children use them too.
backups:
  schedule: "0 3 * * *"
  # tenants: true   # with "dashboard: true" in this file, tenants back up and restore on their own
  machine: postgres/first
  backup: |
    PATH=/var/vcap/packages/postgres-((parameters.pgVersion))/bin:$PATH
    export PGHOST=127.0.0.1 PGPORT=((database.port)) PGDATABASE=((database.name))
    export PGUSER=((database.admin.username)) PGPASSWORD=((database.admin.password))
    pg_dump --format=custom --compress=0
  # One transaction, which pg_restore commits at its end. A dump holds a tenant's code, so it runs as a
  # user like a binding's. Without its owners and grants, all goes to today's users.
  restore: |
    PATH=/var/vcap/packages/postgres-((parameters.pgVersion))/bin:$PATH
    export PGHOST=127.0.0.1 PGPORT=((database.port)) PGDATABASE=((database.name))
    export PGUSER=((binding.username)) PGPASSWORD=((binding.password))
    sql() { psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 "$@"; }

    # An app's open transaction would hold the restore up.
    PGUSER=((database.admin.username)) PGPASSWORD=((database.admin.password)) sql --dbname postgres --set name="$PGDATABASE" \
      <<<"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = :'name'"
    {
      cat <<'SQL'
    BEGIN;
    SET client_min_messages = error;
    SELECT format('DROP SCHEMA IF EXISTS %I CASCADE', nspname) FROM pg_namespace WHERE nspname !~ '^pg_|^information_schema$' \gexec
    SELECT count(lo_unlink(oid)) FROM pg_largeobject_metadata;
    CREATE SCHEMA public;
    GRANT USAGE ON SCHEMA public TO PUBLIC;
    SQL
      pg_restore --single-transaction --no-owner --no-privileges --no-publications --no-subscriptions --file=-
      # Through these, a read-only user could write.
      cat <<'SQL'
    SELECT format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', oid::regprocedure) FROM pg_proc WHERE prosecdef AND proowner = current_user::regrole \gexec
    SQL
    } | sql

# Other names for hostname and name, which some apps look for.
credentials:
  host: ((binding.hostname))
  database: ((binding.name))

x-parameters: &parameters
  pgVersion: {description: The major version of PostgreSQL, type: integer, enum: [16, 17, 18], default: 17}
  # The release puts this name into SQL and shell scripts, so the pattern matters.
  database:
    description: The name of the database
    type: string
    pattern: ^[a-z][a-z0-9_]{0,62}$
    not: {enum: [postgres, template0, template1]}
    default: app

catalog:
  id: postgres-service
  name: postgres
  description: Dedicated PostgreSQL
  bindable: true
  plan_updateable: true
  tags: [postgres, postgresql, relational]
  plans:
  - id: 6f1c0a52-7a0e-4d0b-9a55-3d1e8c2b7f10
    name: small
    description: One server, with up to 50 GB
    schemas:
      service_instance:
        create: &small
          parameters:
            $schema: http://json-schema.org/draft-04/schema#
            type: object
            additionalProperties: false
            properties:
              <<: *parameters
              diskMb: {description: The size of the disk, type: integer, minimum: 5120, maximum: 51200, default: 10240}
              maxConnections: {description: Connections at once, type: integer, minimum: 10, maximum: 200, default: 100}
        update: *small
  - id: b84d3e97-1c6f-4a28-8e03-95a7f4d0c6e2
    name: large
    description: One bigger server, with up to 1 TB
    schemas:
      service_instance:
        create: &large
          parameters:
            $schema: http://json-schema.org/draft-04/schema#
            type: object
            additionalProperties: false
            properties:
              <<: *parameters
              diskMb: {description: The size of the disk, type: integer, minimum: 5120, maximum: 1048576, default: 102400}
              maxConnections: {description: Connections at once, type: integer, minimum: 10, maximum: 1000, default: 400}
        update: *large
