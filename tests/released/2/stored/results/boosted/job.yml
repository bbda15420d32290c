name: boosted
sites:
  min: 3
  required: []
  only: []
data:
  classes: [recovered, readmitted]
  columns: [dose, sex, age]
  categorical:
    sex: [F, M]
  problem: auto
  standardize: true
server:
  controllers:
    - type: boosting
      rounds: 6
      params:
        objective: binary:logistic
        eta: 0.3
        max_depth: 2
        lambda: 1
        alpha: 0
        gamma: 0
        min_child_weight: 1
        max_delta_step: 0
        subsample: 1
        colsample_bytree: 1
        max_bin: 256
        scale_pos_weight: 1
        eval_metric: [logloss]
        tree_method: hist
      on_failed_round: retry
      max_failed_rounds: 3
      wait_for_sites: 1d
      checkpoints:
        every: 1
        keep: 3
      evaluate: {}
site:
  executors:
    - tasks: [boost.*]
      type: boosting
      dataset: patients
      sites: ["*"]
seed: 0
share_result: true
