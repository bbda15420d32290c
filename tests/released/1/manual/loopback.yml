name: retina-study
servers:
  - {name: server, hosts: [127.0.0.1], port: 8443}
edges:
  - {name: edge, org: south, hosts: [127.0.0.1], port: 8444}
sites:
  - {name: north-clinic, org: north}
  - {name: south-clinic, org: south, via: edge}
admins:
  - {name: admin, org: north, role: project_admin}
