name: biopsy-trees
sites: {min: 4}
data: {classes: [benign, malignant]}
server:
  controllers:
    - type: boosting
      rounds: 200
      early_stopping_rounds: 10
      params: {objective: "binary:logistic", eta: 0.2, max_depth: 3, eval_metric: [auc, logloss]}
site:
  executors:
    - {tasks: ["boost.*"], type: boosting, dataset: biopsies}
