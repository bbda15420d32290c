# The edge runs rounds of its own, and the server saves a personal model for it and for site-2.
name: edge-rounds
sites: {min: 3, only: [site-2, site-4, site-5]}
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 6, edge_rounds: 2, aggregator: {type: alpha_fed, alpha: 0.9}}
site:
  executors:
    - {tasks: [train], sites: [site-2], type: shift, add: 0.1, samples: 20}
    - {tasks: [train], sites: [site-4], type: shift, add: 0.7, samples: 30}
    - {tasks: [train], sites: [site-5], type: shift, add: -1.3, samples: 70}
