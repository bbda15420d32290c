name: frozen
model: {type: frozen.tens}
server:
  controllers: [{type: frozen.rounds, rounds: 2}]
site:
  executors: [{tasks: train, type: frozen.stairs, dataset: rows}]
  handlers: [{type: frozen.greeter}]
  task_result_filters:
    - {type: frozen.difference}
    - {type: gaussian_dp, clip: 100, noise_multiplier: 0.00001}
