site_timeout: 30s
stall_timeout: 60s
log_format: json
limits: {connections: 128}
