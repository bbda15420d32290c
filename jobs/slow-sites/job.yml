# For sites of unequal speed: nobody waits for the slowest. Split Fashion-MNIST over 10 sites with --dirichlet 0.3.
name: fashion-fedbuff
seed: 1
sites: {min: 10}
model: {type: torch.mlp, layers: [784, 100, 10]}
server:
  controllers:
    # An evaluation waits for every site, so there is only one, at the end.
    - {type: fedbuff, rounds: 60, buffer: 5, evaluate: {test: {every: 60}}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion, steps: 30, optimizer: {type: sgd, lr: 0.05}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
