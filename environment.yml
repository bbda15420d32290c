# The compiler and libraries that build Muster. `./dev` makes this environment on first use.
name: muster
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler=2.0.*
  - gxx=15.3.*
  - cmake=4.4.*
  - ninja=1.13.*
  - ccache=4.14.*
  - pkg-config=0.29.*
  - libtorch=2.14.*=cpu*
  - poco=1.15.*
  - libprotobuf=7.35.*
  - yaml-cpp=0.8.*
  - fmt=12.1.*
  - spdlog=1.17.*
  - openssl=3.6.*
  - doctest=2.5.*
  - rapidcheck=2023.4.*
  - cli11=2.7.*
  - nlohmann_json=3.12.*
  - libsqlite=3.54.*
  - libhwy=1.4.*
  - zlib=1.3.*
  - libarrow=25.0.*=*cpu
  - libparquet=25.0.*
  - libpng=1.6.*
  - libjpeg-turbo=3.2.*
  - libpqxx=8.0.*
  - libiconv=1.18.*
  - libzip=1.11.*
  - expat=2.8.*
  - eigen=5.0.*
  - libboost-headers=1.91.*
  - bubblewrap=0.11.*
