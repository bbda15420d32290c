plugins: [plugins]
policy: {job_code: allow}
