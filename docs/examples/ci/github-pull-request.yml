# A GitHub Actions workflow that checks a pull request to the templates repository,
# and shows in its summary what it would do to the fleet. Commit it as
# .github/workflows/epoq-review.yml, with ci/review.yml.
#
# A pull request can edit this file, so it gets nothing that deploys:
#
# 1. Make the runner group epoq-review, of runners that have epoq on their PATH, take
#    one job each, and cannot reach the director.
# 2. Make the environment epoq-review, with required reviewers, and give it the secret
#    EPOQ_GIT_READ_TOKEN. A reviewer starts the job diff once they have seen that the
#    pull request leaves .github/ alone.
#
# This file passes actionlint. It has not been run on GitHub.
name: epoq-review

on:
  pull_request:

permissions:
  contents: read

jobs:
  # It needs only the files of the pull request.
  check:
    runs-on: {group: epoq-review}
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - run: epoq check --dir . --strict

  # It also reads the instances, in both repositories.
  diff:
    environment: epoq-review
    runs-on: {group: epoq-review}
    steps:
    # The configuration comes from the base, so that a pull request cannot send the token elsewhere through it.
    - uses: actions/checkout@v4
      with:
        ref: ${{ github.base_ref }}
        path: base
        sparse-checkout: ci
        persist-credentials: false
    - uses: actions/checkout@v4
      with:
        path: change
        persist-credentials: false
    - run: epoq diff --dir change --config base/ci/review.yml --markdown >>"$GITHUB_STEP_SUMMARY"
      env:
        GIT_READ_TOKEN: ${{ secrets.EPOQ_GIT_READ_TOKEN }}
