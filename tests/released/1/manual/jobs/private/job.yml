name: private
sites: {min: 4}
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 10, secure_aggregation: {threshold: 3}}
site:
  executors:
    - {tasks: [train], type: shift}
  task_result_filters:
    - {type: percentile, percentile: 10, gamma: 0.01}
    - {type: gaussian_dp, clip: 1, epsilon: 2, delta: 1e-5}
