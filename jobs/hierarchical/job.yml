# Each edge trains among its own sites for two rounds, and keeps a model of its own that leans on the other's.
#   muster data split site.yml --dataset fashion --sites 6 --dirichlet 0.2 --out data
#   muster simulate hierarchical --sites data --edges 2 --out result
name: fashion-hierarchical
seed: 1
sites: {min: 4}
model: {type: torch.mlp, layers: [784, 200, 10]}
server:
  controllers:
    - type: fedavg
      rounds: 5
      aggregator: {type: alpha_fed}
      evaluate: {test: {every: 1}}
      edge_rounds: 2
      edge:
        evaluate: {test: {every: 1}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion, optimizer: {type: sgd, lr: 0.02, momentum: 0.9}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
