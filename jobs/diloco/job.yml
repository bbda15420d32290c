# DiLoCo (Douillard et al., 2023), for slow links: each site takes many steps of AdamW and keeps its moments, and the
# server steps by the mean update with Nesterov's momentum. Updates travel in 4 bits.
name: fashion-diloco
seed: 1
sites: {min: 4}
model: {type: torch.mlp, layers: [784, 100, 10]}
compression:
  results: {type: quantize, bits: 4}
server:
  controllers:
    - type: fedavg
      rounds: 30
      server_optimizer: {type: sgd, lr: 0.7, momentum: 0.9, nesterov: true}
      evaluate: {test: {every: 10}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion, steps: 100, keep_optimizer: true,
       optimizer: {type: adamw, lr: 0.001}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
