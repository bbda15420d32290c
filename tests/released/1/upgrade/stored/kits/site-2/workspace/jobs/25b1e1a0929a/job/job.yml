name: late
sites: {min: 2, only: [site-1, site-2]}
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 6, wait_for_sites: 2s}
site:
  executors:
    - {tasks: [train], sites: [site-1], type: shift, add: 0.1, samples: 20}
    - {tasks: [train], sites: [site-2], type: shift, add: 0.7, samples: 30}
