cmake_minimum_required(VERSION 3.25)
project(census CXX)

find_package(muster REQUIRED)
muster_add_plugin(census OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} plugin.cpp)

enable_testing()
add_executable(census_test test.cpp)
target_link_libraries(census_test PRIVATE muster::testing)
add_test(NAME census COMMAND census_test $<TARGET_FILE:census>)
