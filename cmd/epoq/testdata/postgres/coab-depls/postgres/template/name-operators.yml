# With this, a rename is a deploy that changes nothing else.
- type: replace
  path: /tags?/name
  value: ((context.name))
