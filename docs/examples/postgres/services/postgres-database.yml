# It has no model, so it is no deployment: Epoq makes a database on the parent's server.
#   cf create-service postgres-database standard orders -c '{"parentReference": "<guid of a postgres instance>"}'
parent:
  services: [postgres]
  max_children: 50
retain_deleted: 72h

# With the parent's commands. The parent's own backups do not hold its children.
backups: {schedule: "0 3 * * *"}

catalog:
  id: postgres-database-service
  name: postgres-database
  description: A database of its own, on one of your PostgreSQL instances
  bindable: true
  tags: [postgres, postgresql, relational]
  plans:
  - {id: c2f86b05-49a7-4e13-8d5c-6e0b97a1d348, name: standard, description: One database}
