name: patients
sites: {min: 2}
data:
  classes: [recovered, readmitted]
  columns: [age, sex, dose]
  categorical: {sex: [F, M]}
model: {type: torch.mlp, layers: [4, 2]}
server:
  controllers:
    - type: fedavg
      rounds: 5
      server_optimizer: {type: adam, lr: 0.3}
      evaluate: {val: {every: 1}}
      early_stopping: {split: val, metric: loss, patience: 3, min_delta: 0, against: best}
    - {type: cyclic, rounds: 1, order: shuffled}
    - {type: cross_site_eval, split: val}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: patients, fedprox: 0.1, optimizer: {type: sgd, lr: 0.1}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: patients}
