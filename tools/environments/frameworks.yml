# The libraries that users' scripts train with, for tests/scripts. PyPI's own PyTorch would bring gigabytes of CUDA, and
# torchvision does not resolve beside the PyTorch of interop.yml.
name: muster-frameworks
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12.*
  - pytorch=2.13.*=cpu*
  - torchvision=0.28.*=cpu*
  
  - pip
  - pip:
      - lightning==2.6.*
      - transformers==5.27.*
      - accelerate==1.16.*
      - peft==0.22.*
      - flwr==1.42.*
      - keras==3.16.*
      - jax==0.10.*
