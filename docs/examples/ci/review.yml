# The configuration that the Concourse and GitHub Actions examples review a change with,
# as ci/review.yml in the templates repository. Its token only reads the two repositories.
pipeline:
  kind: external
git:
  templates: {url: "https://git.example.com/templates.git", branch: main, password: "${GIT_READ_TOKEN}"}
  secrets: {url: "https://git.example.com/secrets.git", branch: main, password: "${GIT_READ_TOKEN}"}
  root: coab-depls
