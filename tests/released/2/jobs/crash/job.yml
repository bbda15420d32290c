name: crash
sites: {min: 3}
model: {type: zeros, values: 4}
server:
  controllers: [{type: gate.crash}]
site:
  executors: [{tasks: [train], type: shift, samples: 10}]
