datasets:
  patients: {format: csv, label: outcome, train: patients.csv}
  notes: {format: files, train: patients.csv}
  private: {format: files, train: patients.csv}
max_jobs: 2
plugins: [plugins]
handlers: [{type: gate.hold}]
policy:
  job_code: allow
  privacy_budget:
    private: {epsilon: 3, delta: 1e-5}
