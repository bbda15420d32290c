job: .
sites: ../data
repetitions: 3
grid:
  algorithm:
    FedAvg: {}
    FedProx: {site.executors.0.fedprox: 0.1}
    FedAdam: {server.controllers.0.server_optimizer: {type: adam, lr: 0.01}}
    SCAFFOLD: {server.controllers.0.scaffold: true}
