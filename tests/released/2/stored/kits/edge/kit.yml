format: 1
project: release-2
listens:
  name: edge
  hosts: [127.0.0.1]
  port: 38407
servers:
  - name: server
    hosts: [127.0.0.1]
    port: 37173
