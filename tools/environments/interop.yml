# The other tools that tests/interop compares Muster with.
name: muster-interop
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13.*
  - pytorch=2.14.*=cpu*
  - safetensors=0.7.*
  - numpy=2.5.*
  - pytest=9.1.*
