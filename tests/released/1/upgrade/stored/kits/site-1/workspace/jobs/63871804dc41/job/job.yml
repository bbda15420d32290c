# Each site saves its own t1, and the server saves its optimizer's momentum and the best model.
name: scripted
seed: 7
sites: {min: 2, only: [site-1, site-2]}
model: {type: zeros, tensors: 2, values: 4}
server:
  controllers:
    - type: fedavg
      rounds: 6
      server_optimizer: {type: sgd, lr: 1, momentum: 0.5}
      evaluate: {val: {best: loss}}
site:
  executors:
    - {tasks: [train, evaluate], type: python, script: scripts/train.py, dataset: notes}
  task_result_filters:
    - {type: exclude, tensors: [t1], tasks: [train]}
