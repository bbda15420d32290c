# A Flower client that knows nothing of Muster, and three lines that run it. Each site's site.yml names the dataset
# "fashion", allows job code, and has an interpreter with flwr under "python".
name: fashion-flower
seed: 1
sites: {min: 4}
model: {from_site: site-1}
server:
  controllers:
    - type: fedavg
      rounds: 5
      evaluate: {test: {best: accuracy}}
site:
  executors:
    - {tasks: [train, evaluate], type: python, script: scripts/run_client.py, dataset: fashion, requires: ["flwr>=1.42"]}
