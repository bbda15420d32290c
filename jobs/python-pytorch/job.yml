# The demo, trained by an ordinary PyTorch script. Each site's site.yml names the dataset "fashion", allows job code, and
# has an interpreter with PyTorch under "python".
name: fashion-python
seed: 1
sites: {min: 4}
model: {from_site: site-1}
server:
  controllers:
    - type: fedavg
      rounds: 10
      evaluate: {test: {every: 1, best: accuracy}}
site:
  executors:
    - {tasks: [train, evaluate], type: python, script: scripts/train.py, args: [--lr, 0.02], dataset: fashion}
