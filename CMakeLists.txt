cmake_minimum_required(VERSION 3.25)
project(muster VERSION 0.2.0 DESCRIPTION "A federated-learning runtime" LANGUAGES C CXX)

option(MUSTER_TORCH "Build the LibTorch module" ON)
option(MUSTER_TESTS "Build the tests and the benchmark" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Most of a file's time goes to the same headers and templates, so ten files compile as one. A name in an unnamed
# namespace must therefore be unique within its target.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)
# Contracting a product and a sum into one instruction would let the compiler change a model's last bits.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
# GCC reports this one inside the standard library and Protobuf, for correct code.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

# Protobuf names 80 libraries of Abseil, and each that is loaded slows every start of a command or a worker.
add_link_options(LINKER:--as-needed)

find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(protobuf CONFIG REQUIRED) # before Torch, which would find it another way
find_package(Poco REQUIRED COMPONENTS Net Zip)
find_package(yaml-cpp REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(hwy REQUIRED)
find_package(ZLIB REQUIRED)

set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
include(cmake/layers.cmake)
include(cmake/package.cmake)

add_subdirectory(runtime)
add_subdirectory(executors)
add_subdirectory(filters)
add_subdirectory(provisioning)
add_subdirectory(apps)
add_subdirectory(jobs)

muster_without_arithmetic(muster muster_client muster_edge muster_postgres muster_provisioning muster_server muster_site
  muster_store muster_testing)
add_dependencies(muster_demo muster muster_aggregators muster_controllers muster_datasets)
if(MUSTER_TORCH)
  add_dependencies(muster_demo muster_torch)
endif()

if(MUSTER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
