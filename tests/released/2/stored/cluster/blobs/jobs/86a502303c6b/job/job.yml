name: study
sites: {min: 3}
data:
  categorical: {sex: [F, M], outcome: [recovered, readmitted]}
server:
  controllers:
    - {type: describe, columns: [age, sex], by: outcome, secure_aggregation: &masks {threshold: 3}}
    - {type: glm, family: binomial, formula: outcome ~ I(age / 10) + sex, secure_aggregation: *masks}
site:
  executors: [{tasks: ["analysis.*"], type: analysis, dataset: patients}]
