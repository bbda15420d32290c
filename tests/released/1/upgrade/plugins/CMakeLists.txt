cmake_minimum_required(VERSION 3.25)
project(upgrade CXX)

find_package(muster REQUIRED)

# Sites install this plugin.
muster_add_plugin(gate gate.cc)

# A job carries this plugin. It is stored with that job, so it is kept small.
muster_add_plugin(steps steps.cc)
target_compile_options(steps PRIVATE -Os -fvisibility=hidden -ffunction-sections -ffile-prefix-map=${muster_PREFIX}=.)
target_link_options(steps PRIVATE -s LINKER:--gc-sections LINKER:-z,noseparate-code)
set_target_properties(steps PROPERTIES SKIP_BUILD_RPATH ON)
