name: edges
model: {type: torch.mlp, layers: [784, 200, 10]}
sites: {min: 10}
compression:
  task_data: {type: quantize, bits: 8}
  results: {type: sparsify, keep: 0.1, bits: 8}
server:
  controllers:
    - type: fedavg
      rounds: 5
      aggregator: {type: alpha_fed, alpha: 0.9}
      edge_rounds: 3
      edge: {cohort: 10, quorum: 80%, evaluate: {val: {every: 1}}, early_stopping: {patience: 1}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
