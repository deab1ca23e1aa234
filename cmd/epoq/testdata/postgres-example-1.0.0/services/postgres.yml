model: postgres   # coab-depls/postgres/template/, where the paths below start
alias: pg
maintenance_info: {version: 1.0.0, description: postgres-release 56.0.4}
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

credentials:
  uri: postgres://((role)):((role_password))@((host)):((port))/((parameters.database))
  host: ((host))
  port: ((port))
  database: ((parameters.database))
  username: ((role))
  password: ((role_password))
  ca_certificate: ((server_tls.ca))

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
