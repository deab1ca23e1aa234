# Epoq's configuration. ${NAME} in a value reads the environment, and relative
# paths start at this file's directory.
listen: 127.0.0.1:8080

auth:
  platform:                # for `cf create-service-broker`
  - username: cf
    password: "PLATFORM-PASSWORD"
  operator:
  - username: admin
    password: "OPERATOR-PASSWORD"

git:
  templates:
    url: templates.git     # or https://..., with username and password; or ssh
    branch: main
  secrets:
    url: secrets.git
    branch: main
  root: coab-depls
  poll_interval: 2s

pipeline:
  kind: external           # builtin: deploy from this process, with the director below

# director:
#   url: https://bosh.example.com:25555
#   ca_cert: director-ca.pem
#   client: epoq
#   client_secret: "${BOSH_CLIENT_SECRET}"

# Bindings read the passwords that the director has generated from its CredHub.
# credhub:
#   url: https://bosh.example.com:8844
#   ca_cert: credhub-ca.pem
#   client: epoq
#   client_secret: "${CREDHUB_SECRET}"
#   director_name: bosh
