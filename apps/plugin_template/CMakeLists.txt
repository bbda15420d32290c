cmake_minimum_required(VERSION 3.25)
# The plugin has this version. Raise it whenever a change could give another result.
project(acme VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(muster REQUIRED)

# In job/plugins, the plugin travels with the job.
muster_add_plugin(acme OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/job/plugins plugin.cpp)

enable_testing()
add_executable(acme_test test.cpp)
target_link_libraries(acme_test PRIVATE muster::testing)
add_test(NAME acme COMMAND acme_test $<TARGET_FILE:acme>)
