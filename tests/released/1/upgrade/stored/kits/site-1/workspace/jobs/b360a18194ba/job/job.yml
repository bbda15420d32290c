name: masked
sites: {min: 3, only: [site-1, site-2, site-3]}
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 6, quorum: all, secure_aggregation: {threshold: 3}}
site:
  executors:
    - {tasks: [train], sites: [site-1], type: shift, add: 0.1, samples: 20}
    - {tasks: [train], sites: [site-2], type: shift, add: 0.7, samples: 30}
    - {tasks: [train], sites: [site-3], type: shift, add: -1.3, samples: 70}
