datasets:
  fashion:
    format: idx
    train: {images: train-images.gz, labels: train-labels.gz}
    test: {images: test-images.gz, labels: test-labels.gz}
  patients: {format: csv, label: outcome, train: ward-7.csv, holdout: {val: 0.2, group: patient_id}}
  biopsies: {format: csv, train: biopsies.csv, holdout: {val: 0.2, test: 0.1}}
threads: 4
policy:
  task_result_filters:
    - {type: clip, norm: 5}
