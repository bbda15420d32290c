# This site's own settings. A job names a dataset, and only this file says where it is.
#
# datasets:
#   fashion:
#     format: idx
#     train: {images: train-images.gz, labels: train-labels.gz}
#     test: {images: test-images.gz, labels: test-labels.gz}
threads: 1
policy:
  job_code: deny
