name: ((name))
scalars: {y: yes, octal: 0755, version: 1.10, quoted: "1.10", date: 2024-01-02, big: 1000000.0}
mixed: {2: a, 1.5: b, false: c, ~: d, z10: e, z9: f, _x: g, -3: h}
base: &base {port: ((port)), url: "redis://((name)):((!port))/((unknown))"}
merged: {<<: *base, extra: (( name ))}
((name))_key: ((nested.list.1))
digit_key: ((nested.7))
dotted: [((flat.one)), ((flat))]
later_wins: ((replaced))
not_expanded_again: ((indirect))
list: [{name: a}, {name: b}, {name: gone}]
variables:
- {name: supplied, type: password}
- {name: cert, type: certificate, options: {common_name: ((name)).example.com}}
secrets: [((supplied)), ((cert.ca)), ((/absolute/path))]
