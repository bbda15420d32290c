# The tools behind `./dev package`.
name: muster-package
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build
  - patchelf
  - python=3.13.*
  - setuptools
  - wheel
  - pip
  - pyelftools
