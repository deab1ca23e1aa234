# Imported from the COAB application "cache-broker".
# ${NAME} in a value reads the environment. Epoq listens on $PORT, or else on
# 127.0.0.1:8080; the key listen changes that.

auth:
  platform:
  - username: "cf"
    password: "${PLATFORM_PASSWORD}"

git:
  templates:
    url: "templates.git"
    branch: "feature-cache-instances"
    models_branch: "master"
  secrets:
    url: "secrets.git"
    branch: "master"   # COAB has no setting for it
  root: "coab-depls"
  author:
    name: "Cache broker"
    email: "cache@example.com"

pipeline:
  kind: coa

# Other brokers' service files may be on the same branch.
services:
- "cache"

nested_brokers:
  "cache":
    username: "broker"
    password: "${NESTED_BROKER_PASSWORD}"
    # COAB takes any certificate. Unless this machine trusts these brokers' CA, choose one:
    # ca_cert: nested-brokers-ca.pem
    # skip_tls_verify: true

read_only: false
