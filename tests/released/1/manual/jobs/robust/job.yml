name: robust
sites: {min: 7}
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 3}
site:
  executors:
    - {tasks: [train], type: shift}
