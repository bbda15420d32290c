max_jobs: 4
site_timeout: 30s
stall_timeout: 60s
lease: 10s
log_format: text
limits:
  handshake_timeout: 10s
  handshakes: 1024
  connections: 128
  requests_per_second: 20000
  result_ratio: 4
  result_extra_mb: 1024
plugins: []
policy: {job_code: deny}
