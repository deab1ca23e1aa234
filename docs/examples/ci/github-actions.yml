# A GitHub Actions workflow that does Epoq's pending work. Commit it to the
# templates repository as .github/workflows/epoq.yml, with ci/epoq.yml.
#
# It needs a runner that can reach the director and has epoq on its PATH. To
# deploy with the bosh CLI, add jq and bosh to the runner, commit
# deploy-pending.sh as ci/deploy-pending.sh, and run that instead.
#
# Whoever opens a pull request can edit a workflow, and so read the repository's
# and the organization's secrets. Keep none of those below there. Instead:
#
# 1. Make the environment epoq-deploy, limit its deployment branches to main, and
#    give it the secrets and variables.
# 2. Make the runner group epoq-deploy, and limit it to this workflow at main. A job
#    from a pull request could leave a program on a runner that waits for the secrets.
# 3. Protect main, so that only the broker pushes to it without a review.
#
# This file passes actionlint. It has not been run on GitHub.
name: epoq

on:
  # The broker enables a new instance a moment after this push. The schedule
  # catches one that a run was too early for, and work that it could not do.
  push:
    branches: [main]
  schedule:
  - cron: "*/5 * * * *"
  workflow_dispatch:

# A run reads git afresh and does all that is pending, so one waiting run is enough.
concurrency:
  group: epoq
  cancel-in-progress: false

permissions:
  contents: read

jobs:
  deploy:
    environment: epoq-deploy
    runs-on: {group: epoq-deploy}
    steps:
    - uses: actions/checkout@v4
      with:
        sparse-checkout: ci
        persist-credentials: false
    - run: epoq pipeline --once --config "$EPOQ_CONFIG"
      env:
        EPOQ_CONFIG: ci/epoq.yml
        # Reads the templates repository and writes to the secrets repository.
        GIT_TOKEN: ${{ secrets.EPOQ_GIT_TOKEN }}
        BOSH_ENVIRONMENT: ${{ vars.BOSH_ENVIRONMENT }}
        BOSH_CA_CERT: ${{ vars.BOSH_CA_CERT }}
        BOSH_CLIENT: ${{ vars.BOSH_CLIENT }}
        BOSH_CLIENT_SECRET: ${{ secrets.BOSH_CLIENT_SECRET }}
        CREDHUB_SERVER: ${{ vars.CREDHUB_SERVER }}
        CREDHUB_CA_CERT: ${{ vars.CREDHUB_CA_CERT }}
        CREDHUB_CLIENT: ${{ vars.CREDHUB_CLIENT }}
        CREDHUB_SECRET: ${{ secrets.CREDHUB_SECRET }}
