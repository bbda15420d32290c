# A strategy and the sites' scripts each keep a state.
name: strategy
seed: 7
sites: {min: 3}
model: {script: "scripts/model.py:build"}
server:
  controllers:
    - {type: python, script: scripts/strategy.py, args: ["0.5"], rounds: 6}
site:
  executors:
    - {tasks: [train, evaluate], type: python, script: scripts/train.py, dataset: notes}
