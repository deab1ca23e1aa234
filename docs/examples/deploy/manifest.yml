# Epoq as a Cloud Foundry app. Put the Linux binary, named epoq, and epoq.yml
# beside this file, then:
#
#   cf push --vars-file secrets.yml
#
# The app's security groups must let it reach git, the director, its UAA and CredHub,
# and for database users and backups the instances' VMs.
applications:
- name: epoq
  instances: 2
  memory: 512M
  buildpacks: [binary_buildpack]
  command: ./epoq serve
  health-check-type: http
  health-check-http-endpoint: /healthz
  readiness-health-check-type: http
  readiness-health-check-http-endpoint: /readyz
  env:
    GOMEMLIMIT: 340MiB # two thirds of memory
    PLATFORM_PASSWORD: ((platform_password))
    OPERATOR_PASSWORD: ((operator_password))
    GIT_TOKEN: ((git_token))
    BOSH_CA_CERT: ((bosh_ca_cert))
    BOSH_CLIENT_SECRET: ((bosh_client_secret))
    CREDHUB_CA_CERT: ((credhub_ca_cert))
    CREDHUB_SECRET: ((credhub_secret))
