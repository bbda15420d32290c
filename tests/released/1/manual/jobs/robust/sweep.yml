job: .
sites: ../data            # or a count; --sites overrides it
repetitions: 3            # with the job's seed, and the two after it
metric: test.accuracy     # the default
set: {server.controllers.0.rounds: 10}
grid:
  server.controllers.0.aggregator: [{type: average}, {type: krum, f: 2}]
  attack:                 # an axis of named choices, each of which sets any paths
    none: {site.task_result_filters: []}
    nan: {site.task_result_filters: [{type: attack.nan, sites: site-1}]}
