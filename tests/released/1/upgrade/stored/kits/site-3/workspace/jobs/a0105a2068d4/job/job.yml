# The table has a further column, and these in another order.
name: boosted
sites: {min: 3, only: [site-1, site-2, site-3]}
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
