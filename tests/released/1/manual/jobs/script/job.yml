name: script
model: {from_site: site-1}
server:
  controllers:
    - type: fedavg
      rounds: 3
      evaluate: {val: {best: dice, goal: max}}
site:
  executors:
    - {tasks: [train, evaluate], type: python, script: scripts/train.py, args: [--lr, 0.25], dataset: scans}
