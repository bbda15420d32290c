# For `./dev check-deploy`. It takes runc, since crun does not run on a machine with both versions of cgroups.
name: muster-deploy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - docker-compose
  - runc=1.4.*
