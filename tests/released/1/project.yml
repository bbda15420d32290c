name: test
servers: [{name: server, hosts: [127.0.0.1, localhost]}]
sites: [{name: site-1, org: north}, {name: site-2, org: north}]
admins: [{name: admin, org: north, role: project_admin}]
