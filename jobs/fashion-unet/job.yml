# A U-Net that tells garments from their background. Each site's site.yml names the dataset "scenes".
name: fashion-unet
seed: 1
sites: {min: 4}
data: {classes: [background, garment], channels: 1}
model: {type: torch.unet, channels: [8, 16, 32]}
server:
  controllers:
    - {type: fedavg, rounds: 8, evaluate: {val: {best: iou_macro}, test: {every: 8}}}
site:
  executors:
    - tasks: [train]
      type: torch.trainer
      dataset: scenes
      batch_size: 16
      loss: {dice: 1, focal: 1}
      optimizer: {type: adamw, lr: 0.01}
      schedule: {type: cosine}
      augment: {flip: true}
    - {tasks: [evaluate], type: torch.evaluator, dataset: scenes, loss: {dice: 1, focal: 1}}
