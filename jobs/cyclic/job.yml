# The model visits each site in turn. Then it, and each site's own version of it, is scored on every site's test data.
name: fashion-cyclic
seed: 1
sites: {min: 2}
model: {type: torch.mlp, layers: [784, 100, 10], dropout: 0.1}
server:
  controllers:
    - {type: cyclic, rounds: 3, order: shuffled, evaluate: {test: {every: 1}}}
    - {type: cross_site_eval, split: test}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion, optimizer: {type: sgd, lr: 0.02}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
