format: 1
project: release-2
servers:
  - name: edge
    hosts: [127.0.0.1]
    port: 38407
