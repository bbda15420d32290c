name: study
sites:
  min: 3
  required: []
  only: []
data:
  categorical:
    sex: [F, M]
    outcome: [recovered, readmitted]
  problem: auto
  standardize: true
server:
  controllers:
    - type: describe
      columns: [age, sex]
      by: outcome
      secure_aggregation:
        threshold: 3
        bits: 32
        range: 256
      name: describe
      split: train
      on_failed_round: retry
      max_failed_rounds: 3
      wait_for_sites: 1d
      checkpoints:
        every: 1
        keep: 3
    - type: glm
      family: binomial
      formula: outcome ~ I(age / 10) + sex
      secure_aggregation:
        threshold: 3
        bits: 32
        range: 256
      name: glm
      split: train
      on_failed_round: retry
      max_failed_rounds: 3
      wait_for_sites: 1d
      checkpoints:
        every: 1
        keep: 3
      by_site: false
      max_iterations: 50
      robust: false
site:
  executors:
    - tasks: [analysis.*]
      type: analysis
      dataset: patients
      sites: ["*"]
seed: 0
share_result: true
