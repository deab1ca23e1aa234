# MySQL 8.4 on cloudfoundry/pxc-release. One node is a Galera cluster too, so that it can grow
# to three. Each node has a proxy on port 3306, and all proxies lead to the same healthy node.
name: ((deployment_name))

stemcells:
- {alias: default, os: ubuntu-noble, version: ((stemcell_version))}

# Upload these to the director, or add the url and sha1 of each.
releases:
- {name: pxc, version: "2.0.8"}
- {name: bpm, version: "1.4.38"}

instance_groups:
- name: mysql
  instances: ((nodes))
  azs: ((zones))
  networks: [{name: ((network))}]
  stemcell: default
  vm_type: ((vm_type))
  persistent_disk: ((parameters.diskMb))
  jobs:
  - {name: bpm, release: bpm}
  - name: pxc-mysql
    release: pxc
    properties:
      mysql_version: "8.4"
      port: 6033
      admin_password: ((root_password))   # root logs in on the VM only
      seeded_users:
        epoq: {role: admin, host: any, password: ((admin_password))}
      tls:
        required: true
        server: ((server_tls))
        galera: ((galera_tls))
      engine_config:
        galera: {enabled: true}
        binlog: {space_limit_percent: 25}
        enable_lower_case_table_names: ((parameters.lowerCaseTableNames))
        max_connections: ((parameters.maxConnections))
        user_authentication_policy: caching_sha2_password
  - name: proxy
    release: pxc
    properties:
      port: 3306
      api_password: ((proxy_api_password))
  - name: galera-agent
    release: pxc
    properties:
      db_password: ((galera_agent_db_password))
      endpoint_password: ((galera_agent_endpoint_password))
  - name: cluster-health-logger
    release: pxc
    properties:
      db_password: ((health_logger_db_password))
  - {name: gra-log-purger, release: pxc}
  # An errand, for a cluster that has lost its quorum.
  - {name: bootstrap, release: pxc}

# A node that joins copies all the data, which takes its time.
update: {canaries: 1, max_in_flight: 1, canary_watch_time: 10000-900000, update_watch_time: 10000-900000}

variables:
- {name: root_password, type: password}
- {name: admin_password, type: password}
- {name: proxy_api_password, type: password}
- {name: galera_agent_db_password, type: password}
- {name: galera_agent_endpoint_password, type: password}
- {name: health_logger_db_password, type: password}
- {name: authority, type: certificate, options: {is_ca: true, common_name: MySQL authority, duration: 3650}}
- name: server_tls
  type: certificate
  options:
    ca: authority
    common_name: mysql # the host's name is longer than the 64 characters that this may have
    alternative_names: [((host))]
    extended_key_usage: [server_auth]
    duration: 1825
# Whoever has a certificate from this authority can join the cluster.
- {name: galera_authority, type: certificate, options: {is_ca: true, common_name: Galera authority, duration: 3650}}
- name: galera_tls
  type: certificate
  options:
    ca: galera_authority
    common_name: galera
    extended_key_usage: [server_auth, client_auth]
    duration: 1825
