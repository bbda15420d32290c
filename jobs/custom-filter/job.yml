# Each site would add 1 in each round, but the filter in plugin.cpp lets only 0.25 of that out. The model ends at 1.
name: custom-filter
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 4}
site:
  executors:
    - {tasks: [train], type: shift, add: 1.0}
  task_result_filters:
    - {tasks: [train], type: example.limit_step, limit: 0.25}
