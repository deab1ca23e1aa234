# A Concourse pipeline that does Epoq's pending work.
#
#   fly -t TARGET set-pipeline -p epoq -c concourse.yml
#
# It needs ci/epoq.yml and ci/review.yml in the templates repository, and an image
# that has epoq on its PATH. To deploy with the bosh CLI, add bash, jq and bosh to the
# image, commit deploy-pending.sh as ci/deploy-pending.sh, and run that instead.
# Neither prints a password that the director or an errand quotes.
#
# This file has not been run on Concourse, or checked with fly.
resources:
- name: templates
  type: git
  source:
    uri: ((templates_url))
    branch: main
    username: ((git_username))
    password: ((git_token))

# A new instance is enabled in the secrets repository after its templates are
# written, so only that commit makes it pending.
- name: enabled
  type: git
  source:
    uri: ((secrets_url))
    branch: main
    username: ((git_username))
    password: ((git_token))
    paths: ["coab-depls/*/enable-deployment.yml"]

# Changes of services and models wait on this branch for their review.
- name: proposed
  type: git
  source:
    uri: ((templates_url))
    branch: proposed
    username: ((git_username))
    password: ((git_token))

# For work that an earlier build could not do, and deletes that are due again.
- name: timer
  type: time
  source: {interval: 5m}

jobs:
- name: deploy
  serial: true
  plan:
  - in_parallel:
    - {get: templates, trigger: true, params: {depth: 1}}
    - {get: enabled, trigger: true, params: {depth: 1}}
    - {get: timer, trigger: true}
  - task: pending-work
    config:
      platform: linux
      image_resource: &image
        type: registry-image
        source: {repository: ((epoq_image))}
      inputs:
      - name: templates
      params:
        EPOQ_CONFIG: templates/ci/epoq.yml
        GIT_TOKEN: ((git_token))
        BOSH_ENVIRONMENT: ((bosh_environment))
        BOSH_CA_CERT: ((bosh_ca_cert))
        BOSH_CLIENT: ((bosh_client))
        BOSH_CLIENT_SECRET: ((bosh_client_secret))
        CREDHUB_SERVER: ((credhub_server))
        CREDHUB_CA_CERT: ((credhub_ca_cert))
        CREDHUB_CLIENT: ((credhub_client))
        CREDHUB_SECRET: ((credhub_secret))
      run:
        path: epoq
        args: [pipeline, --once, --config, templates/ci/epoq.yml]

# It reads a change that nobody has reviewed, so it gets none of the deploy's secrets.
- name: review
  plan:
  - in_parallel:
    - {get: proposed, trigger: true, params: {depth: 1}}
    - {get: templates, params: {depth: 1}}
  - task: check-and-diff
    config:
      platform: linux
      image_resource: *image
      inputs:
      - name: proposed
      - name: templates
      params:
        EPOQ_CONFIG: templates/ci/review.yml
        GIT_READ_TOKEN: ((git_read_token))
      run:
        path: sh
        args: [-c, 'epoq diff --dir proposed --config "$EPOQ_CONFIG" && epoq check --dir proposed --strict']
