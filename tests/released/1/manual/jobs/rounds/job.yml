# Every site adds 1, so each of the 130 rounds does.
name: rounds
sites: {min: 11}
model: {type: zeros, tensors: 2, values: 4}
share_result: false
server:
  controllers:
    - {type: fedavg, rounds: 100, cohort: 10, quorum: 80%, grace: 2m, result_window: 6h}
    - {type: fedavg, rounds: 20, quorum: 9, grace: 1m, aggregator: {type: multi_krum, f: 2}}
    - type: fedavg
      rounds: 10
      select: first_come
      cohort: 5
      join_window: 1m
      round_timeout: 1h
      on_failed_round: skip
      max_failed_rounds: 3
      wait_for_sites: 24h
      checkpoints: {every: 1, keep: 3}
      aggregator: {type: median, f: 1, before: [{type: nnm}]}
site:
  executors:
    - {tasks: [train], type: shift, add: 1, send: diff}
  task_result_filters:
    - {type: exclude, tensors: [t1]}
