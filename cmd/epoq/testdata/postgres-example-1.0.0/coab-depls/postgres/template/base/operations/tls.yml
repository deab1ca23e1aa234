# Offers TLS, with a certificate for the name in ((host)).
- type: replace
  path: /variables/-
  value: {name: authority, type: certificate, options: {is_ca: true, common_name: PostgreSQL authority}}
- type: replace
  path: /variables/-
  value:
    name: server_tls
    type: certificate
    options:
      ca: authority
      common_name: postgres # the host's name is longer than the 64 characters that this may have
      alternative_names: [((host))]
      extended_key_usage: [server_auth]
- type: replace
  path: /instance_groups/name=postgres/jobs/name=postgres/properties/databases/tls?
  value: {ca: ((server_tls.ca)), certificate: ((server_tls.certificate)), private_key: ((server_tls.private_key))}
