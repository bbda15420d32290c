# Two of eleven sites send their update times -10, and Multi-Krum leaves them out. Each site has the dataset "fashion".
name: byzantine
seed: 1
sites: {min: 11}
model: {type: torch.mlp, layers: [784, 100, 10]}
server:
  controllers:
    - type: fedavg
      rounds: 20
      aggregator: {type: multi_krum, f: 2}
      evaluate: {test: {every: 4}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion, steps: 30, optimizer: {type: sgd, lr: 0.02, momentum: 0.9}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
  task_result_filters:
    - {type: attack.sign_flip, scale: 10, sites: [site-1, site-2]}
