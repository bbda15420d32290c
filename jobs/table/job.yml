# A classifier on a table. Each site's site.yml names the dataset "biopsies".
name: biopsies
seed: 1
sites: {min: 4}
data:
  classes: [benign, malignant]
  columns: [mean radius, mean texture, mean smoothness, mean concavity, radius error, area error, worst radius,
            worst texture, worst smoothness, worst concavity, worst concave points, worst symmetry]
model: {type: torch.mlp, layers: [12, 16, 2]}
server:
  controllers:
    - type: fedavg
      rounds: 100
      evaluate: {val: {}, test: {every: 100}}
      early_stopping: {split: val, patience: 10, min_delta: 0.0005}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: biopsies, batch_size: 16, optimizer: {type: sgd, lr: 0.1}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: biopsies}
