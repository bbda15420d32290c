format: 1
project: upgrade
listens:
  name: edge
  hosts: [127.0.0.1]
  port: 45059
servers:
  - name: server
    hosts: [127.0.0.1]
    port: 45827
