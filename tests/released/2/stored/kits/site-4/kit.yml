format: 1
project: release-2
servers:
  - name: server
    hosts: [127.0.0.1]
    port: 37173
