name: edge-rounds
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
      rounds: 6
      edge_rounds: 2
      server_optimizer:
        type: sgd
        lr: 1
        momentum: 0.5
        schedule:
          type: fixed
          warmup: 0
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
      sites: [site-1, site-2]
      type: shift
      add: 0.1
      samples: 20
      delay: 0s
      send: weights
      share: 1
    - tasks: [train]
      sites: [site-3]
      type: shift
      add: -1.3
      samples: 70
      delay: 0s
      send: weights
      share: 1
seed: 0
share_result: true
