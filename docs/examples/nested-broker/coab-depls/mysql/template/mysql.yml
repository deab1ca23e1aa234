# The release example-mysql does not exist, so this deploys on the simulated director
# only. Put your own in its place, with a server, a nested broker that has the API in
# services/openapi/mysql-restore.yml, and a backup errand.
name: ((deployment_name))

stemcells:
- alias: default
  os: ubuntu-jammy
  version: "1.719"

releases:
- name: example-mysql
  version: "1.0.0"

instance_groups:
- name: mysql
  instances: 3
  azs: [z1, z2, z3]
  vm_type: default
  persistent_disk: ((parameters.diskMb))
  stemcell: default
  networks:
  - name: default
  jobs:
  - name: server
    release: example-mysql
    properties:
      admin_password: ((mysql_admin_password))
      lower_case_table_names: ((parameters.lowerCaseTableNames))

- name: broker
  instances: 1
  azs: [z1]
  vm_type: default
  stemcell: default
  networks:
  - name: default
  jobs:
  - name: broker
    release: example-mysql
    properties:
      admin_password: ((mysql_admin_password))
  # The errand of the backup extension.
  - name: backup
    release: example-mysql
    properties:
      admin_password: ((mysql_admin_password))
      keep: ((parameters.backupsKept))

update:
  canaries: 1
  max_in_flight: 1
  canary_watch_time: 10000-600000
  update_watch_time: 10000-600000

variables:
- name: mysql_admin_password
  type: password
