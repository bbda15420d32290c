name: noised
sites: {min: 2, only: [site-1, site-2]}
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 6}
site:
  executors:
    - {tasks: [train], type: python, script: scripts/train.py, dataset: private}
  task_result_filters:
    - {type: gaussian_dp, clip: 1, noise_multiplier: 6, delta: 1e-5}
