# It has no model, so it is no deployment: Epoq makes a schema on the parent's server.
#   cf create-service mysql-schema standard orders -c '{"parentReference": "<guid of a mysql instance>"}'
parent:
  services: [mysql]
  max_children: 50
retain_deleted: 72h

# With the parent's commands. The parent's own backups do not hold its children.
backups: {schedule: "0 3 * * *"}

catalog:
  id: mysql-schema-service
  name: mysql-schema
  description: A schema of its own, on one of your MySQL instances
  bindable: true
  tags: [mysql, relational]
  plans:
  - {id: 71c5e8a3-0d94-4f2b-9e67-b3a8d41c5f20, name: standard, description: One schema}
