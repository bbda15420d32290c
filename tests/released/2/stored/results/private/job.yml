name: private
sites:
  min: 3
  required: []
  only: []
data:
  classes: [recovered, readmitted]
  columns: [dose, age]
  statistics:
    dose: [5, 3]
    age: [55, 20]
  problem: auto
  standardize: true
model:
  type: torch.mlp
  layers: [auto, 2]
  dropout: 0
server:
  controllers:
    - type: fedavg
      rounds: 6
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
      type: torch.trainer
      dataset: private
      steps: 2
      dp_sgd:
        clip: 1
        epsilon: 3
        sample_rate: 0.25
        delta: 1e-05
      sites: ["*"]
      batch_size: 64
      shuffle: true
      problem: auto
      loss: auto
      focal_gamma: 2
      class_weights: []
      optimizer:
        type: sgd
        lr: 0.01
        weight_decay: 0
        momentum: 0
        nesterov: false
      schedule:
        type: fixed
        warmup: 0
      augment:
        flip: false
        flip_vertical: false
        crop: 0
      freeze: []
      fedprox: 0
      send: weights
seed: 0
share_result: true
