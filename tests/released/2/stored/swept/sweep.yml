job: jobs/plain
sites: 3
set: {server.controllers.0.rounds: 2}
grid:
  server.controllers.0.aggregator: [{type: average}, {type: median}]
