# The gradient sweep with a CNN, for sites that have the dataset "cifar10", in the format cifar10.
job: .
sites: ../data
repetitions: 3
set:
  model: {type: torch.cnn, input: [3, 32, 32], channels: [64, 64], hidden: [384, 192]}
  data: {normalize: {mean: 0.47, std: 0.25}}
  site.executors.1.dataset: cifar10
  site.executors.0: {tasks: [train], type: torch.trainer, dataset: cifar10, send: gradient}
  server.controllers.0.rounds: 5000
  server.controllers.0.evaluate: {test: {every: 250}}
  server.controllers.0.server_optimizer: {type: rmsprop, lr: 0.001}
grid:
  server.controllers.0.aggregator:
    - {type: average}
    - {type: average_nan}
    - {type: median}
    - {type: averaged_median, f: 2}
    - {type: trimmed_mean, f: 2}
    - {type: krum, f: 2}
    - {type: multi_krum, f: 2}
    - {type: bulyan, f: 2}
    - {type: geometric_median}
    - {type: centered_clipping, tau: 1}
  attack:
    none: {site.task_result_filters: []}
    corrupt_input: {site.task_result_filters: [{type: attack.corrupt_input, sites: [site-1, site-2]}]}
