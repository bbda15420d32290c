name: server
role: server
format: 1
hosts: [127.0.0.1, localhost]
valid_for: 365d
