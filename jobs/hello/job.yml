# A connection check that needs no data: each round, every site adds 1 to a model of zeros.
name: hello
model: {type: zeros, tensors: 1, values: 10000}
server:
  controllers:
    - {type: fedavg, rounds: 3}
site:
  executors:
    - {tasks: [train], type: shift, add: 1.0}
