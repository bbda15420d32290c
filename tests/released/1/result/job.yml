name: frozen
model:
  type: frozen.tens
server:
  controllers:
    - type: frozen.rounds
      rounds: 2
      aggregator:
        type: frozen.first
site:
  executors:
    - tasks: train
      type: frozen.stairs
      dataset: rows
      sites: ["*"]
      samples: 1
  handlers:
    - type: frozen.greeter
  task_result_filters:
    - type: frozen.difference
      tasks: ["*"]
      sites: ["*"]
    - type: gaussian_dp
      clip: 100
      noise_multiplier: 0.00001
      tasks: ["*"]
      sites: ["*"]
      delta: 1e-05
seed: 0
sites:
  min: 1
  required: []
  only: []
share_result: true
