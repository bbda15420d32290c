name: plain
sites:
  min: 3
  required: []
  only: []
model:
  type: zeros
  values: 4
  tensors: 1
server:
  controllers:
    - type: fedavg
      rounds: 2
      aggregator:
        type: average
      scaffold: false
      evaluate: {}
      select: random
      grace: 0s
      quorum: all
      on_failed_round: retry
      max_failed_rounds: 3
      wait_for_sites: 1d
      checkpoints:
        every: 1
        keep: 3
site:
  executors:
    - tasks: [train]
      type: shift
      samples: 10
      sites: ["*"]
      add: 1
      delay: 0s
      send: weights
      share: 1
seed: 0
share_result: true
