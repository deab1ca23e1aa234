# A schema on a cluster. It has no model, so it is no deployment: the cluster's
# nested broker makes it, binds it and deletes it.
parent:
  services: [mysql-cluster]
  scope: space
  max_children: 50

nested_broker:
  service_id: mysql
  plan_id: mysql-shared

extensions:
- id: urn:osbext:mysql-restore:v1
  path: /restore
  description: List the cluster's backups, and restore this schema from one
  proxy:
    # The broker puts in the schema's own id, so a caller can name no other.
    path: /admin/schemas/((instance_id))
    openapi: services/openapi/mysql-restore.yml

catalog:
  id: mysql-schema-service
  name: mysql-schema
  description: A schema on one of your MySQL clusters
  bindable: true
  tags: [mysql]
  plans:
  - id: mysql-schema-standard
    name: standard
    description: One schema
