deployment:
  bosh-deployment:
    errands: {}
