# A linear model with differential privacy. Each site's site.yml names the dataset "fashion".
# The noise hides a whole site, and with only four that takes more than training can bear: this job's epsilon is far too
# large to protect anyone. sweep.yml shows what a smaller one costs.
name: fashion-private
seed: 1
sites: {min: 4}
model: {type: torch.mlp, layers: [784, 10]}
server:
  controllers:
    - type: fedavg
      rounds: 10
      evaluate: {test: {every: 10}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion, optimizer: {type: sgd, lr: 0.02, momentum: 0.9}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
  task_result_filters:
    - {type: gaussian_dp, clip: 1, epsilon: 100, delta: 1e-5}
