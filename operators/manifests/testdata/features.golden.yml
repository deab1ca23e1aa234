base:
  port: 6379
  url: redis://demo:6379/((unknown))
demo_key: one
digit_key: seven
dotted:
- 1
- one: 1
  two: 2
later_wins:
  kept: true
list:
- name: a
- name: between
- name: b
- name: new
  port: 6379
merged:
  extra: demo
  port: 6379
  url: redis://demo:6379/((unknown))
mixed:
  -3: h
  false: c
  1.5: b
  2: a
  null: d
  _x: g
  z9: f
  z10: e
name: demo
not_expanded_again: ((name))
order:
- ten
- nine
scalars:
  true: true
  big: 1e+06
  date: "2024-01-02"
  octal: 493
  quoted: "1.10"
  version: 1.1
secrets:
- from-a-file
- ((cert.ca))
- ((/absolute/path))
variables:
- name: cert
  options:
    common_name: demo.example.com
  type: certificate
