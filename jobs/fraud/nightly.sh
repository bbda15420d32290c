#!/bin/sh
# Trains on the sites' rows as they are now, from the best model of the last night that completed, and puts the result
# into RESULTS/ID. A line for cron:
#
#   30 2 * * *  MUSTER_KIT=/etc/muster/lead sh /srv/fraud/nightly.sh /srv/fraud-results
set -eu
results=${1:?usage: nightly.sh RESULTS}
mkdir -p "$results"
exec 9>"$results/lock"
flock --nonblock 9 || { echo "the last night's run has not ended" >&2 && exit 1; }

set --
if [ -e "$results/latest" ]; then
  set -- --set "model.weights={from_job: $(cat "$results/latest"), best: val}"
fi
id=$(muster job submit "$(dirname "$0")" "$@")
muster job wait "$id"
muster job download "$id" --out "$results/$id"
echo "$id" >"$results/latest.new"
mv "$results/latest.new" "$results/latest"
