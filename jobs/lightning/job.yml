# A Lightning script, whose optimizer goes on from round to round and through any crash. Each site's site.yml names the
# dataset "fashion", allows job code, and has an interpreter with Lightning under "python".
name: fashion-lightning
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
    - tasks: [train, evaluate]
      type: python
      script: scripts/classifier.py
      dataset: fashion
      requires: ["lightning>=2"]
