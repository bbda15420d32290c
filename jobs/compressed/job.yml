# The demo, with 8 bits for each value on the way down and a tenth of the update on the way up.
name: fashion-compressed
seed: 1
sites: {min: 4}
model: {type: torch.mlp, layers: [784, 200, 10]}
compression:
  task_data: {type: quantize, bits: 8}
  results: {type: sparsify, keep: 0.1, bits: 8}
server:
  controllers:
    - type: fedavg
      rounds: 10
      evaluate: {test: {every: 1}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion, optimizer: {type: sgd, lr: 0.02, momentum: 0.9}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
