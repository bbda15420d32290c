# The manual's job also starts from `weights`, which would take 45 MB.
name: retina
sites: {min: 3}
data:
  classes: [healthy, mild, severe]
  resize: 224
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
model: {type: torch.resnet, depth: 18}
server:
  controllers:
    - type: fedavg
      rounds: 50
      evaluate: {val: {best: f1_macro}, test: {every: 10}}
      early_stopping: {split: val, metric: f1_macro, patience: 5}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: retina, batch_size: 32, freeze: [conv1, bn1, layer1],
       optimizer: {type: adamw, lr: 0.0003}, schedule: {type: cosine}, augment: {flip: true, crop: 8}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: retina}
