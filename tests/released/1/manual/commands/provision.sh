#!/usr/bin/env bash
# Kits and certificates, from the pages on deployment and security.
set -euxo pipefail

muster provision project.yml --out kits
muster cert request --kit kits/south-clinic --out clinic.csr
muster cert sign clinic.csr --ca kits/ca --out clinic.pem
muster cert install clinic.pem --kit kits/south-clinic
muster provision project.yml --out kits
muster cert list --ca kits/ca >certificates.txt
