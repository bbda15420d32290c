#!/usr/bin/env bash
# Jobs that need no data, from the README and the pages on jobs, rounds, privacy and hostile sites.
set -euxo pipefail

muster --version
muster components >components.txt
muster components fedavg >fedavg.txt
muster completion bash >completion.bash
muster job check jobs/retina
muster job check jobs/edges

muster job new my-job --from hello
muster simulate my-job --sites 100 --out my-result
muster simulate my-job --sites 4 --edges 2 --workers 1 --set server.controllers.0.rounds=20 --out longer
muster aggregate --rule average --weights 100,300 --out mean.safetensors {my-result,longer}/model.safetensors
muster simulate jobs/rounds --sites 11 --out rounds
muster simulate jobs/private --sites 4 --out private

muster job new line --from custom-executor
muster simulate line --sites 3 --out line-result
