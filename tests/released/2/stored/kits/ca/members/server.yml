name: server
role: server
format: 1
hosts: [127.0.0.1]
valid_for: 7300d
