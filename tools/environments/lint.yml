# The tools behind `./dev lint` and `./dev format`.
name: muster-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1.*
  - clang=22.1.*
  - shellcheck=0.11.*
  - python=3.13.*
  - ruff=0.16.*
  - mypy
  - numpy=2.5.*
  - biome=2.4.*
