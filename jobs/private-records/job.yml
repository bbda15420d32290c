# Fashion-MNIST with differential privacy for each image: a linear model on fixed features, trained by DP-SGD.
# Each site's site.yml names the dataset "fashion". For four sites whose classes differ:
#   muster data split site.yml --dataset fashion --sites 4 --dirichlet 0.8 --out ../data
# The test images are public, so their scores have no noise. docs/record-privacy.md says how to give them some.
name: fashion-private-records
seed: 1
sites: {min: 4}
model: {type: torch.mlp, features: scattering, layers: [auto, 10]}
server:
  controllers:
    - type: fedavg
      rounds: 292
      server_optimizer: {type: sgd, lr: 1, momentum: 0.9}
      evaluate: {test: {every: 73}}
site:
  executors:
    - tasks: [train]
      type: torch.trainer
      dataset: fashion
      steps: 1
      optimizer: {type: sgd, lr: 8}
      dp_sgd: {clip: 0.1, epsilon: 3, delta: 1e-5, sample_rate: 0.1365}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
