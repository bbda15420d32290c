cmake_minimum_required(VERSION 3.25)
project(gate VERSION 1.0.0 LANGUAGES CXX)

find_package(muster REQUIRED)

# Workspaces keep copies of this plugin, so it is kept small.
muster_add_plugin(gate gate.cc)
target_compile_options(gate PRIVATE -Os -fvisibility=hidden -ffunction-sections -ffile-prefix-map=${muster_PREFIX}=.)
target_link_options(gate PRIVATE -s LINKER:--gc-sections LINKER:-z,noseparate-code)
set_target_properties(gate PROPERTIES SKIP_BUILD_RPATH ON)
