# Each round is charged to the sites' budgets for one record.
name: private
sites: {min: 3}
data:
  classes: [recovered, readmitted]
  columns: [dose, age]
  statistics: {dose: [5, 3], age: [55, 20]}
model: {type: torch.mlp, layers: [auto, 2]}
server:
  controllers:
    - {type: fedavg, rounds: 6}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: private, steps: 2, dp_sgd: {clip: 1, epsilon: 3, sample_rate: 0.25}}
