find_package(doctest REQUIRED)
find_package(rapidcheck REQUIRED)

add_custom_target(tests)

add_library(muster_test_samples STATIC support/samples.cpp)
target_include_directories(muster_test_samples PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(muster_test_samples PUBLIC muster_core)

add_library(muster_test_support STATIC
  support/chaos.cpp support/command.cpp support/faulty_proxy.cpp support/federation.cpp support/long_link.cpp
  support/postgres.cpp)
target_link_libraries(muster_test_support
  PUBLIC muster_test_samples muster_client muster_provisioning muster_store nlohmann_json::nlohmann_json)
add_dependencies(muster_test_support muster_product)

add_executable(muster_bench bench/analyses.cpp bench/bare.cpp bench/boosting.cpp bench/edges.cpp bench/far.cpp bench/figures.cpp bench/huge.cpp bench/main.cpp bench/python.cpp bench/queue.cpp bench/robust.cpp bench/secure.cpp bench/slow_sites.cpp bench/sparse.cpp bench/tables.cpp bench/training.cpp)
set_property(SOURCE bench/figures.cpp PROPERTY COMPILE_DEFINITIONS MUSTER_PEERS="${CMAKE_CURRENT_SOURCE_DIR}/bench/peers.py")
target_link_libraries(muster_bench PRIVATE muster_site muster_test_support)
add_dependencies(tests muster_bench)
add_dependencies(muster_bench probe)

add_executable(muster_gpu_trees checks/gpu_trees.cpp)
target_include_directories(muster_gpu_trees PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(muster_gpu_trees PRIVATE muster_trees muster::muster ${CMAKE_DL_LIBS})
set_target_properties(muster_gpu_trees PROPERTIES INSTALL_RPATH $ORIGIN/../lib BUILD_WITH_INSTALL_RPATH ON)
add_dependencies(tests muster_gpu_trees)

# `./dev fuzz` builds the program, with a compiler that has libFuzzer.
add_library(muster_fuzz_targets STATIC fuzz/targets.cpp)
target_include_directories(muster_fuzz_targets PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(muster_fuzz_targets PUBLIC muster_wire)
add_executable(muster_fuzz EXCLUDE_FROM_ALL fuzz/entry.cpp)
target_link_libraries(muster_fuzz PRIVATE muster_fuzz_targets -fsanitize=fuzzer)
set_target_properties(muster_fuzz PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(muster_fuzz muster_aggregators muster_analysis muster_controllers muster_datasets muster_filters muster_models muster_shift)

# From here on, compiling takes longer than running.
add_compile_options(-O0)

add_library(muster_test_main OBJECT support/main.cpp)
target_link_libraries(muster_test_main PUBLIC doctest::doctest muster_test_samples)
# Under Clang, doctest would number its cases by line, and those of one unit would collide.
target_compile_definitions(muster_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS DOCTEST_COUNTER=__COUNTER__)

set(seconds_for_a_file 600)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  set(seconds_for_a_file 3600)
endif()

# One program for a folder, and one CTest test for each of its files that has tests.
function(muster_suite suite)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_executable(muster_${suite}_tests ${sources})
  target_link_libraries(muster_${suite}_tests PRIVATE muster_test_main ${ARGN})
  add_dependencies(tests muster_${suite}_tests)
  list(FILTER sources INCLUDE REGEX "_test\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM stem)
    string(REGEX REPLACE "_test$" "" name ${stem})
    add_test(NAME ${suite}.${name} COMMAND muster_${suite}_tests --source-file=*/${stem}.cpp)
    set_tests_properties(${suite}.${name} PROPERTIES TIMEOUT ${seconds_for_a_file} FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endforeach()
endfunction()

muster_suite(unit muster_test_support muster_fuzz_targets muster_secure muster_server muster_site muster_testing rapidcheck hwy::hwy)
set_property(SOURCE unit/robust_test.cpp PROPERTY COMPILE_OPTIONS -O1) # its reference is cubic
muster_suite(trees muster_trees)
target_compile_options(muster_trees_tests PRIVATE -O1) # it runs the GPU's kernels
# These two need no other part of the product, so that CI can afford to build them again under TSan.
muster_suite(broker muster_broker muster_client rapidcheck)
muster_suite(rounds muster_rounds muster_client)

muster_suite(simulation muster_server muster_site SQLite3::SQLite3 nlohmann_json::nlohmann_json)
target_compile_options(muster_simulation_tests PRIVATE -O1)
add_dependencies(muster_simulation_tests muster_aggregators muster_controllers muster_models)

if(MUSTER_TORCH)
  muster_suite(leaks muster_rounds muster_site muster_provisioning nlohmann_json::nlohmann_json)
  add_dependencies(muster_leaks_tests muster_product)
endif()
muster_suite(system muster_test_support muster_server)
set_property(SOURCE system/install_test.cpp PROPERTY COMPILE_DEFINITIONS
  MUSTER_CMAKE="${CMAKE_COMMAND}" MUSTER_CXX="${CMAKE_CXX_COMPILER}" MUSTER_GENERATOR="${CMAKE_GENERATOR}"
  MUSTER_SOURCE="${PROJECT_SOURCE_DIR}")

set_property(SOURCE system/boosting_test.cpp PROPERTY COMPILE_DEFINITIONS MUSTER_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")

set_property(SOURCE system/released_test.cpp PROPERTY COMPILE_DEFINITIONS MUSTER_RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/released")

add_executable(muster_soak soak/soak_test.cpp)
target_link_libraries(muster_soak PRIVATE muster_test_main muster_test_support)
target_compile_options(muster_soak PRIVATE -O2)
add_dependencies(tests muster_soak)

foreach(plugin probe verbs other_version no_entry)
  muster_add_plugin(${plugin} OUTPUT_DIRECTORY plugins plugins/${plugin}.cpp)
  add_dependencies(tests ${plugin})
endforeach()
target_compile_options(probe PRIVATE -O2) # it fills gigabytes for the soak test
# Each is acme.so in a folder of its own. The last two have no version.
set(step 0)
foreach(build 1.1.0 1.2.0 first second)
  math(EXPR step "${step} + 1")
  string(REGEX MATCH "[0-9.]+" PROJECT_VERSION ${build})
  muster_add_plugin(acme_${step} OUTPUT_DIRECTORY builds/${build} plugins/acme.cpp)
  set_target_properties(acme_${step} PROPERTIES OUTPUT_NAME acme)
  target_compile_definitions(acme_${step} PRIVATE ACME_STEP=${step})
  add_dependencies(tests acme_${step})
endforeach()
set(PROJECT_VERSION ${muster_VERSION})
muster_add_plugin(frozen OUTPUT_DIRECTORY plugins released/1/plugin.cpp)
add_dependencies(tests frozen)
if(MUSTER_TORCH)
  muster_add_plugin(network TORCH OUTPUT_DIRECTORY plugins plugins/network.cpp)
  add_dependencies(tests network)
endif()

# System tests build these against an installation. This target only gives the linter their commands.
add_library(muster_outside_plugins OBJECT EXCLUDE_FROM_ALL
  ../apps/plugin_template/plugin.cpp ../apps/plugin_template/test.cpp ../jobs/fraud/test.cpp plugins/census/plugin.cpp
  plugins/census/test.cpp plugins/no_sockets.cpp)
set_target_properties(muster_outside_plugins PROPERTIES UNITY_BUILD OFF)
target_link_libraries(muster_outside_plugins PRIVATE muster::muster)

# One CTest test for each of a folder's files of Python tests. PYTHON is the variable that names their interpreter, which
# ./dev test sets, and any further arguments are a command to run it under.
function(muster_python_suite suite python)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/test_*.py)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM stem)
    string(REGEX REPLACE "^test_" "" name ${stem})
    add_test(NAME ${suite}.${name}
      COMMAND ${ARGN} sh -c "\"\${${python}:-python3}\" -B -m pytest -q -rs -p no:cacheprovider \"$0\"" ${source})
    set_tests_properties(${suite}.${name} PROPERTIES TIMEOUT 900 ENVIRONMENT MUSTER=$<TARGET_FILE:muster>)
  endforeach()
endfunction()

# MUSTER_TEST_PYTHON has the packages of tools/environments/interop.yml, and each other one those of its own name.
muster_python_suite(source MUSTER_TEST_PYTHON)
muster_python_suite(interop MUSTER_TEST_PYTHON)
muster_python_suite(boosting MUSTER_TEST_PYTHON) # with those in MUSTER_EARLIER_XGBOOSTS too
muster_python_suite(scripts MUSTER_TEST_PYTHON) # the sites of some get MUSTER_FRAMEWORKS_PYTHON
muster_python_suite(study MUSTER_STUDY_PYTHON)
muster_python_suite(steward MUSTER_TEST_PYTHON)
muster_python_suite(records MUSTER_TEST_PYTHON) # with the packages in MUSTER_PRIVACY_PEERS
muster_python_suite(combinations MUSTER_TEST_PYTHON)
muster_python_suite(manual MUSTER_DOCS_PYTHON) # the tutorials get MUSTER_TEST_PYTHON
muster_python_suite(browser MUSTER_VIEWERS_PYTHON)
# These mount small file systems, in a namespace of their own.
muster_python_suite(operations MUSTER_TEST_PYTHON unshare --map-root-user --mount)
