# A study of patients with heart failure. `muster demo --study` runs it on made-up exports of four hospitals.
name: study
sites: {min: 4}
data:
  categorical: {sex: [F, M], diabetes: [no, yes], treatment: [usual, new], readmitted: [no, yes]}
server:
  controllers:
    - type: describe
      columns: [age, sex, diabetes, creatinine, ejection]
      by: treatment
      secure_aggregation: &masks {threshold: 3}
    - type: glm
      name: readmission
      family: binomial
      formula: readmitted ~ treatment + I(age / 10) + sex + diabetes + log(creatinine)
      secure_aggregation: *masks
    - type: cox
      name: mortality
      formula: Surv(days, died) ~ treatment + I(age / 10) + sex + diabetes + I(ejection / 10)
      secure_aggregation: *masks
    - type: kaplan_meier
      name: survival
      formula: Surv(days, died) ~ treatment
      step: 30
      secure_aggregation: *masks
site:
  executors: [{tasks: ["analysis.*"], type: analysis, dataset: patients}]
