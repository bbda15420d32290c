name: boosted
sites: {min: 3}
data:
  classes: [recovered, readmitted]
  columns: [dose, sex, age]
  categorical: {sex: [F, M]}
server:
  controllers:
    - type: boosting
      rounds: 6
      params: {objective: "binary:logistic", eta: 0.3, max_depth: 2}
site:
  executors:
    - {tasks: ["boost.*"], type: boosting, dataset: patients}
