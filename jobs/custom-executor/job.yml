# Fits y = 3x + 2 with the executor in plugin.cpp. The model's two values end near 3 and 2.
name: custom-executor
seed: 1
model: {type: zeros, values: 2}
server:
  controllers:
    - {type: fedavg, rounds: 10}
site:
  executors:
    - {tasks: [train], type: example.line, steps: 20, lr: 0.1}
