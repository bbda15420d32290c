# The browser's driver, TensorBoard and Prometheus's parser, for tests/interop/test_viewers.py. They do not resolve
# beside interop.yml.
name: muster-viewers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13.*
  - pytest=9.1.*
  - tensorboard=2.20.*
  - prometheus_client=0.26.*
  - selenium=4.*
