format: 1
project: test
servers:
  - name: server
    hosts: [127.0.0.1, localhost]
    port: 8443
