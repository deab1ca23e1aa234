# With this, a rename is a deploy that changes nothing else.
- type: replace
  path: /description?
  value: ((context.name))
