name: edge-rounds
sites: {min: 3}
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 6, edge_rounds: 2, server_optimizer: {type: sgd, lr: 1, momentum: 0.5}}
site:
  executors:
    - {tasks: [train], sites: [site-1, site-2], type: shift, add: 0.1, samples: 20}
    - {tasks: [train], sites: [site-3], type: shift, add: -1.3, samples: 70}
