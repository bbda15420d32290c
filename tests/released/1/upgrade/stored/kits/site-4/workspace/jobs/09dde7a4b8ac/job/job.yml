# The edge sums the results of site-4 and site-5.
name: edge
sites: {min: 3, only: [site-2, site-4, site-5]}
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 6}
site:
  executors:
    - {tasks: [train], sites: [site-2], type: shift, add: 0.1, samples: 20}
    - {tasks: [train], sites: [site-4], type: shift, add: 0.7, samples: 30}
    - {tasks: [train], sites: [site-5], type: shift, add: -1.3, samples: 70}
