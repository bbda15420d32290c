# For sites whose classes differ widely: split Fashion-MNIST over 10 with --dirichlet 0.1. sweep.yml compares remedies.
name: fashion-skewed
seed: 1
sites: {min: 10}
model: {type: torch.mlp, layers: [784, 100, 10]}
server:
  controllers:
    - {type: fedavg, rounds: 20, evaluate: {test: {every: 4}}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion, optimizer: {type: sgd, lr: 0.05}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
