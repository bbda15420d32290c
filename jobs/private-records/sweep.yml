# Accuracy against the whole job's epsilon for one image. More noise calls for smaller steps.
job: .
sites: ../data
repetitions: 3
grid:
  privacy:
    epsilon 1: {site.executors.0.dp_sgd.epsilon: 1, site.executors.0.optimizer.lr: 2}
    epsilon 3: {site.executors.0.dp_sgd.epsilon: 3, site.executors.0.optimizer.lr: 8}
    epsilon 8: {site.executors.0.dp_sgd.epsilon: 8, site.executors.0.optimizer.lr: 16}
