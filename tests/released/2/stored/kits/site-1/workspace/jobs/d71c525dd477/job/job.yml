# One site forgets such a job, and another leaves one.
name: plain
sites: {min: 3}
model: {type: zeros, values: 4}
server:
  controllers: [{type: fedavg, rounds: 6}]
site:
  executors: [{tasks: [train], type: shift, samples: 10}]
