# A small CNN on Fashion-MNIST. Each site's site.yml names the dataset "fashion".
name: fashion-cnn
seed: 1
sites: {min: 4}
data:
  classes: [t-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, boot]
model: {type: torch.cnn, channels: [16, 32], kernel: 5}
server:
  controllers:
    - {type: fedavg, rounds: 15, evaluate: {test: {every: 5, best: accuracy}}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: fashion, optimizer: {type: sgd, lr: 0.02, momentum: 0.9}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: fashion}
