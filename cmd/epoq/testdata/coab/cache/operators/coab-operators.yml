- type: replace
  path: /name
  value: ((deployment_name))
