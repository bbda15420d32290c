# This job is still running when the server stops.
name: unpaused
sites: {min: 2, only: [site-2, site-3]}
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 6}
site:
  executors:
    - {tasks: [train], sites: [site-2], type: shift, add: 0.7, samples: 30}
    - {tasks: [train], sites: [site-3], type: shift, add: -1.3, samples: 70}
