# The compiler behind `./dev fuzz`, which needs libFuzzer.
name: muster-fuzz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=22.1.*
  - compiler-rt=22.1.*
