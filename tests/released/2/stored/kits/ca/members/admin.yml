name: admin
role: project_admin
org: north
format: 1
hosts: []
valid_for: 7300d
