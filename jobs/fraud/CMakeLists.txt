cmake_minimum_required(VERSION 3.25)
project(fraud VERSION 1.0.0 LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(muster REQUIRED)
muster_add_plugin(fraud OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/plugins plugin.cpp)

enable_testing()
add_executable(fraud_test test.cpp)
target_link_libraries(fraud_test PRIVATE muster::muster)
add_test(NAME fraud COMMAND fraud_test $<TARGET_FILE:fraud>)
