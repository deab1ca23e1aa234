# A configuration for the Cloud Foundry and Kubernetes examples. It holds no
# secret, and listens on $PORT.
auth:
  platform: [{username: cf, password: "${PLATFORM_PASSWORD}"}]
  operator: [{username: admin, password: "${OPERATOR_PASSWORD}"}]
git:
  templates: {url: "https://git.example.com/templates.git", password: "${GIT_TOKEN}"}
  secrets: {url: "https://git.example.com/secrets.git", password: "${GIT_TOKEN}"}
director:
  url: https://bosh.example.com:25555
  ca_cert: "${BOSH_CA_CERT}"
  client: epoq
  client_secret: "${BOSH_CLIENT_SECRET}"
credhub:
  url: https://bosh.example.com:8844
  ca_cert: "${CREDHUB_CA_CERT}"
  client: epoq
  client_secret: "${CREDHUB_SECRET}"
  director_name: bosh
log:
  format: json
