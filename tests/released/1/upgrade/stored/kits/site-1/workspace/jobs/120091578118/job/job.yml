# The test builds plugins/steps.so into this folder. Only the sites need it.
name: carried
sites: {min: 2, only: [site-1, site-2]}
model: {type: zeros, values: 4}
server:
  controllers:
    - {type: fedavg, rounds: 6}
site:
  executors:
    - {tasks: [train], type: acme.steps}
