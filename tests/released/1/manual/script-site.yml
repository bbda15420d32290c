python: python3
policy: {job_code: allow}
datasets:
  scans: {format: files, train: {images: train-images.gz, labels: ward-7.csv}}
