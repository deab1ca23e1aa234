deployment:
  bosh-deployment:
    releases: {}
