name: site-2
role: site
org: north
format: 1
hosts: []
valid_for: 7300d
