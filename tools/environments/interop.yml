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
  - scikit-learn=1.9.*
  - py-xgboost=3.4.*=cpu*
  - pillow=12.3.*
  - pyarrow-core=25.0.*
  - libparquet=25.0.*
