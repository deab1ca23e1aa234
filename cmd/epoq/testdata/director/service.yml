model: probe
alias: ALIAS
maintenance_info: {version: 1.0.0}
timeout: 2h
extensions:
- {id: "urn:osbext:archive:v1", path: /archive, description: Print the value, errand: archive}
plans:
  unset: {ops: [unset.yml]}
  varied: {ops: [varied.yml]}
  quoting: {ops: [varied.yml, quoting.yml]}
  small: {ops: [small.yml]}
  large: {ops: [large.yml]}
  zoned: {ops: [zoned.yml]}
catalog:
  id: probe
  name: probe
  description: Tests a director
  bindable: false
  plan_updateable: true
  plans:
  - {id: plain, name: plain, description: The manifest as it is, schemas: &schemas SCHEMAS}
  - {id: unset, name: unset, description: Needs a variable that nobody has set, schemas: *schemas}
  - {id: varied, name: varied, description: Has much that a director could rewrite, schemas: *schemas}
  - {id: quoting, name: quoting, description: Has variables outside its properties too, schemas: *schemas}
  - {id: small, name: small, description: Has a named disk, schemas: *schemas}
  - {id: large, name: large, description: Has a larger named disk, schemas: *schemas}
  - {id: zoned, name: zoned, description: Takes its zone from a variable, schemas: *schemas}
