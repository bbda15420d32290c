# The CUDA compiler for CI, on a machine that has none.
name: muster-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-nvcc-impl=13.*
  - cuda-cudart-static=13.*
