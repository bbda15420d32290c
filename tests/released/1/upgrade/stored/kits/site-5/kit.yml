format: 1
project: upgrade
servers:
  - name: edge
    hosts: [127.0.0.1]
    port: 45059
