name: fashion-fedavg
seed: 1
sites: {min: 4}
model: {type: torch.mlp, layers: [784, 200, 10]}
server:
  controllers:
    - type: fedavg
      rounds: 10
      evaluate: {test: {every: 1}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion, optimizer: {type: sgd, lr: 0.02, momentum: 0.9}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
