datasets:
  retina:
    format: csv
    train: ward-7.csv
    label: outcome
    id: patient_id
    na: [NA]
    delimiter: ","
    decimal: "."
    skip_rows: 0
device: cpu
threads: 1
python: python3
log_format: json
max_jobs: 1
fetch_interval: 5s
stall_timeout: 60s
abort_grace: 10s
plugins: []
handlers: []
policy:
  submitters: [admin]
  orgs: [north]
  components: [torch.*, gaussian_dp, zeros, shift]
  tasks: [train, evaluate]
  datasets: [retina]
  job_code: deny
  share_errors: none
  share_logs: false
  share_points: false
  task_data_filters: []
  task_result_filters: [{type: clip, norm: 5}]
  require_secure_aggregation: true
  privacy_budget:
    retina: {epsilon: 8, delta: 1e-5}
