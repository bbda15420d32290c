# The browser's driver, TensorBoard, Prometheus's parser and a notebook's kernel, for tests/browser. They
# do not resolve beside interop.yml.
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
  - nbclient=0.*
  - ipykernel=7.*
  - pandas=3.*
  - safetensors=0.*
  - matplotlib-base=3.*
