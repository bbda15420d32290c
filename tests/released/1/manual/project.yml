# The tests only provision this project, and never dial its hosts.
name: retina-study
servers:
  - {name: server, hosts: [fl.example.org, 192.0.2.10], port: 8443}
  - {name: server-2, hosts: [fl2.example.org]}
edges:
  - {name: region-north, org: north, hosts: [gw.north.example], port: 8444}
  - {name: ward-7, org: north, hosts: [10.0.7.1], port: 8444, via: region-north}
sites:
  - {name: north-clinic, org: north}
  - {name: south-clinic, org: south, own_key: true}
  - {name: clinic, org: north, via: region-north}
  - {name: scanner, org: north, via: ward-7}
admins:
  - {name: ada, org: north, role: project_admin}
  - {name: ben, org: north, role: org_admin}
  - {name: cy, org: south, role: lead}
  - {name: di, org: south, role: member}
valid_for: 365d
