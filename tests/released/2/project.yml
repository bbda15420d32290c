name: release-2
valid_for: 7300d
servers: [{name: server, hosts: [127.0.0.1], port: 8443}]
edges: [{name: edge, org: south, hosts: [127.0.0.1], port: 8444}]
sites:
  - {name: site-1, org: north}
  - {name: site-2, org: north}
  - {name: site-3, org: south, via: edge}
  - {name: site-4, org: south}    # is revoked
admins: [{name: admin, org: north, role: project_admin}]
