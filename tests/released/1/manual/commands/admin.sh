#!/usr/bin/env bash
# An admin's and a site's commands, for a running federation from loopback.yml.
set -euxo pipefail

muster site check --kit kits/north-clinic >check.txt
muster site check --kit kits/north-clinic --config strict-site.yml >strict-check.txt

export MUSTER_KIT=kits/admin
muster site list >sites.txt
muster server list
muster cert list
muster job new hello --from hello
id=$(muster job submit hello --wait --set sites.min=2)
muster job list --json >jobs.json
muster job status "$id" --json >status.json
muster job watch "$id"
muster job logs "$id"
muster job download "$id" --out result
muster job download "$id" --out result
muster job download "$id" --round 2 --out second-round
muster site inspect "$id" --kit kits/north-clinic --out to-read

longer=$(muster job clone "$id" --from-round last --set server.controllers.0.rounds=20)
muster job wait "$longer"
muster job download "$longer" --out longer

slow=$(muster job clone "$id" --set site.executors.0.delay=1h)
muster job pause "$slow"
muster job retune "$slow" --set server.controllers.0.rounds=5
muster job resume "$slow"
muster job abort "$slow"
muster job wait "$slow" || echo $? >aborted.status
muster job status "$slow" --json >aborted.json
muster job delete "$slow"
muster job submit no-such-folder || echo $? >bad-input.status

muster site disable north-clinic
muster site enable north-clinic
muster cert revoke south-clinic
