# A Concourse pipeline that does Epoq's pending work.
#
#   fly -t TARGET set-pipeline -p epoq -c concourse.yml
#
# It needs ci/epoq.yml in the templates repository, and an image that has epoq
# on its PATH. To deploy with the bosh CLI, add bash, jq and bosh to the image,
# commit deploy-pending.sh as ci/deploy-pending.sh, and run that instead.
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
      image_resource:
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
      run:
        path: epoq
        args: [pipeline, --once, --config, templates/ci/epoq.yml]
