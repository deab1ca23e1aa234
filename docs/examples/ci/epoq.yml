# The configuration that the Concourse and GitHub Actions examples expect as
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
