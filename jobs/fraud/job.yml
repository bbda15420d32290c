# Banks learn together which merchants' payments are fraud. Each site's site.yml names the dataset "payments", and gives
# fraud.round its key.
name: fraud
seed: 1
sites: {min: 3}
data: {classes: [sound, fraud]}
# One row of two weights for each of 100,000 merchants.
model: {type: zeros, values: 200000, width: 2}
server:
  controllers:
    - {type: fedavg, rounds: 10, evaluate: {val: {}}}
site:
  executors:
    - {tasks: [train, evaluate], type: fraud.merchants, dataset: payments, lr: 0.3}
  task_result_filters:
    - {type: fraud.round, tasks: [train], step: 0.001}
