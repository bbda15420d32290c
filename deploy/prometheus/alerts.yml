# docs/operations.md says what to do about each. They expect the servers to be scraped as the job "muster".
groups:
  - name: muster
    rules:
      - alert: MusterServerDown
        expr: up{job="muster"} == 0 or muster_serving == 0
        for: 2m
        annotations: {summary: "{{ $labels.instance }} is not serving"}
      - alert: MusterNoLeader
        expr: sum(muster_leader) == 0
        for: 2m
        annotations: {summary: No server runs the jobs}
      - alert: MusterDiskFilling
        expr: muster_disk_free_bytes < 1e9 or predict_linear(muster_disk_free_bytes[6h], 3 * 86400) < 0
        for: 30m
        annotations: {summary: "The disk of {{ $labels.instance }} is nearly full, or will be within three days"}
      - alert: MusterMachineInTrouble
        expr: muster_in_trouble > 0 or muster_machines_in_trouble > 0
        for: 5m
        annotations: {summary: "A server, an edge or a site has a full disk or the like"}
      - alert: MusterSiteLost
        expr: muster_sites{state="lost"} > 0 or muster_edges{state="lost"} > 0
        for: 1h
        annotations: {summary: A site or an edge has been away for an hour}
      - alert: MusterRoundsFailing
        expr: increase(muster_round_attempts_total{result="failed"}[1h]) > 3
        annotations: {summary: Attempts at rounds keep failing}
      - alert: MusterJobFailed
        expr: delta(muster_jobs{state="failed"}[1h]) > 0
        annotations: {summary: A job has failed}
      - alert: MusterNoProgress
        expr: sum(muster_jobs{state=~"running|queued"}) > 0 and sum(increase(muster_round_attempts_total{result="ok"}[12h])) == 0
        for: 12h
        annotations: {summary: Jobs are waiting and no round has been committed for half a day}
      - alert: MusterCertificateEnding
        expr: muster_certificate_end_seconds - time() < 21 * 86400
        annotations: {summary: A certificate ends within three weeks}
