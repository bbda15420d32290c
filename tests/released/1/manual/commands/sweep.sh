#!/usr/bin/env bash
# A sweep, from the page on hostile sites.
set -euxo pipefail

muster sweep jobs/robust/sweep.yml --sites 7 --out swept --archive
