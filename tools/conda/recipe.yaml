# The conda package, which `./dev package` builds. Keep the versions in step with environment.yml.
package:
  name: muster
  version: ${{ env.get("MUSTER_VERSION") }}

source:
  path: ../..

build:
  number: 0
  script:
    - >-
      cmake -S . -B conda-build -G Ninja -DCMAKE_BUILD_TYPE=Release -DMUSTER_TESTS=OFF -DMUSTER_NVCC=OFF
      -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_PREFIX_PATH="$PREFIX" -DOPENSSL_ROOT_DIR="$PREFIX"
    - cmake --build conda-build --parallel "$CPU_COUNT"
    - cmake --install conda-build

requirements:
  build:
    - gcc_linux-64 15.3.*
    - gxx_linux-64 15.3.*
    - sysroot_linux-64 2.34.*
    - cmake 4.4.*
    - ninja 1.13.*
    - pkg-config
  host:
    - libtorch 2.14.* cpu*
    - poco 1.15.*
    - libprotobuf 7.35.*
    - yaml-cpp 0.8.*
    - fmt 12.1.*
    - spdlog 1.17.*
    - openssl 3.6.*
    - cli11 2.7.*
    - nlohmann_json 3.12.*
    - libsqlite 3.54.*
    - libpqxx 8.0.*
    - libhwy 1.4.*
    - zlib 1.3.*
    - libarrow 25.0.* *cpu
    - libparquet 25.0.*
    - libpng 1.6.*
    - libjpeg-turbo 3.2.*
    - libiconv 1.18.*
    - libzip 1.11.*
    - expat 2.8.*
    - eigen 5.0.*
    - libboost-headers 1.91.*
  run:
    - bubblewrap # for policy.sandbox
    - curl # for the demo's data

tests:
  - script:
      - muster job new hello --from hello
      - muster simulate hello --sites 2 --out result

about:
  summary: A federated-learning runtime
