# The values go 4, 6, 7, and then stop at the filter's limit.
name: acme
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 5}
site:
  executors:
    - {tasks: [train], type: acme.approach, target: 8}
  task_result_filters:
    - {type: acme.clamp, limit: 7}
