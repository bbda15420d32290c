# The database that the tests of a cluster start.
name: muster-postgres
channels:
  - conda-forge
  - nodefaults
dependencies:
  - postgresql=18.*
