#!/usr/bin/env bash
# Training and prediction, from the pages on jobs, data, training and boosted trees.
set -euxo pipefail

muster data split site.yml --dataset fashion --sites 4 --dirichlet 0.8 --seed 1 --out data
muster simulate jobs/fashion --sites data --workers 1 --out fashion

muster data split site.yml --dataset patients --sites 2 --out wards
muster simulate jobs/patients --sites wards --workers 1 --out patients
muster predict patients --input new-patients.csv --id patient_id --out predictions.csv --best val

muster data split site.yml --dataset biopsies --sites 4 --out labs
muster simulate jobs/trees --sites labs --out trees
muster predict trees --input biopsies.csv --out diagnoses.csv
