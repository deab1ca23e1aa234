- type: replace
  path: /tags/iaas?
  value: vsphere
