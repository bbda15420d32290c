# Synchronous Byzantine-tolerant SGD: each round is one step, by one batch's gradient from each site.
job: .
sites: ../data
repetitions: 3
set:
  site.executors.0: {tasks: [train], type: torch.trainer, dataset: fashion, send: gradient}
  server.controllers.0.rounds: 100
  server.controllers.0.evaluate: {test: {every: 50}}
  server.controllers.0.server_optimizer: {type: sgd, lr: 0.1, momentum: 0.9}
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
