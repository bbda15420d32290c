name: site-3
role: site
org: south
via: edge
format: 1
hosts: []
valid_for: 7300d
