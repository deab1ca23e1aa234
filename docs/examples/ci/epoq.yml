# The configuration that the Concourse and GitHub Actions examples deploy with, as
# ci/epoq.yml in the templates repository. Secrets come from the environment.
pipeline:
  kind: external
git:
  templates: {url: "https://git.example.com/templates.git", branch: main, password: "${GIT_TOKEN}"}
  secrets: {url: "https://git.example.com/secrets.git", branch: main, password: "${GIT_TOKEN}"}
  root: coab-depls
director:
  url: "${BOSH_ENVIRONMENT}"
  ca_cert: "${BOSH_CA_CERT}"
  client: "${BOSH_CLIENT}"
  client_secret: "${BOSH_CLIENT_SECRET}"
# Epoq reads a deployment's passwords here, to take them out of what the director
# and errands say. Without it, those texts are left out of reports and logs.
credhub:
  url: "${CREDHUB_SERVER}"
  ca_cert: "${CREDHUB_CA_CERT}"
  client: "${CREDHUB_CLIENT}"
  client_secret: "${CREDHUB_SECRET}"
  director_name: my-director # as `bosh env` shows it
