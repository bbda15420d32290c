format: 1
dataset:
  format: csv
  label: outcome
  na: ["", -99]
  columns:
    age: age
    sex: sex
    dose: dose
    outcome: outcome
    ward:
      from: ward
      private: true
