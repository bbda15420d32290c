#!/usr/bin/env bash
# A job with a Python script.
set -euxo pipefail

for site in site-1 site-2; do
  mkdir -p "sites/$site"
  cp script-site.yml "sites/$site/site.yml"
  cp train-images.gz ward-7.csv "sites/$site"
done
muster job check jobs/script
muster simulate jobs/script --sites sites --out result
