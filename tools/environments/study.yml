# What tests/study writes hospitals' exports with, and the statistics programs that it compares Muster with.
name: muster-study
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13.*
  - pytest=9.1.*
  - numpy=2.5.*
  - pandas=3.*
  - pyarrow-core=25.0.*
  - libparquet=25.0.*
  - openpyxl=3.1.*
  - xlsxwriter=3.*
  - safetensors=0.7.*
  - statsmodels=0.15.*
  - lifelines=0.30.*
  - r-survival>=3.7,<4
