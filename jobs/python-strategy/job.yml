# FedNova with momentum, as a strategy in Python. It needs only NumPy and no data, since each site makes up its own rows:
#   muster simulate . --sites 4 --out result
name: fednova
seed: 1
model: {script: "scripts/model.py:build"}
server:
  controllers:
    - {type: python, script: scripts/strategy.py, args: [--momentum, 0.5], rounds: 10}
site:
  executors:
    - {tasks: [train, evaluate], type: python, script: scripts/train.py}
