name: strategy
seed: 7
sites:
  min: 3
  required: []
  only: []
model:
  script: scripts/model.py:build
  type: script
  args: []
  params: auto
  requires: []
  script_timeout: 1h
server:
  controllers:
    - type: python
      script: scripts/strategy.py
      args: [0.5]
      rounds: 6
      params: auto
      requires: []
      script_timeout: 1h
      aggregator:
        type: average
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
    - tasks: [train, evaluate]
      type: python
      script: scripts/train.py
      dataset: notes
      sites: ["*"]
      args: []
      params: auto
      requires: []
      processes: 1
      init_timeout: 10m
      exit_timeout: 10m
share_result: true
