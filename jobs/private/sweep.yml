# Accuracy against the epsilon of each release, over 100 sites:
#   muster data split site.yml --dataset fashion --sites 100 --out ../hundred
job: .
sites: ../hundred
repetitions: 3
grid:
  sites.min: [100]
  site.task_result_filters.0.epsilon: [1, 2, 4, 8, 16, 100]
