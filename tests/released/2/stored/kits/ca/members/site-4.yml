name: site-4
role: site
org: south
format: 1
hosts: []
valid_for: 7300d
