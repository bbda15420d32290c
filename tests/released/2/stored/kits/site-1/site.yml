datasets:
  patients: &table
    format: csv
    label: outcome
    train: patients.csv
    holdout: {test: 0.3}
    na: ["", "-99"]
    columns: {age: age, sex: sex, dose: dose, outcome: outcome, ward: {from: ward, private: true}}
  private: *table
  notes: {format: files, train: patients.csv}
max_jobs: 2
fetch_interval: 200ms
plugins: [plugins]
handlers: [{type: gate.hold}]
policy:
  approval: manual
  job_code: allow
  privacy_budget:
    private: {epsilon: 8, delta: 1e-5, unit: record}
