# muster_add_plugin(NAME [VERSION 1.2.0] [TORCH] [OUTPUT_DIRECTORY DIR] SOURCE...) makes the plugin NAME.so.
# Its version is by default that of the project, as in project(acme VERSION 1.2.0).
# TORCH links muster::torch, for a plugin with torch::nn models.
function(muster_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg TORCH "OUTPUT_DIRECTORY;VERSION" "")
  if(NOT DEFINED arg_VERSION)
    set(arg_VERSION "${PROJECT_VERSION}")
  endif()
  if(NOT arg_VERSION MATCHES "^([0-9]+(\\.[0-9]+)*([-+][0-9A-Za-z.+-]+)?)?$")
    message(FATAL_ERROR "the VERSION of ${name} must be like 1.2.0 or 1.2.0-rc1, not ${arg_VERSION}")
  endif()
  add_library(${name} MODULE ${arg_UNPARSED_ARGUMENTS})
  target_compile_definitions(${name} PRIVATE
    MUSTER_PLUGIN_NAME="$<TARGET_FILE_BASE_NAME:${name}>" MUSTER_PLUGIN_VERSION="${arg_VERSION}")
  target_link_libraries(${name} PRIVATE muster::muster)
  if(arg_TORCH)
    if(NOT TARGET muster::torch)
      message(FATAL_ERROR "${name} needs LibTorch: use find_package(muster REQUIRED COMPONENTS torch)")
    endif()
    target_link_libraries(${name} PRIVATE muster::torch)
  endif()
  # A missing symbol is better found here than at a site.
  target_link_options(${name} PRIVATE LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES PREFIX "" CXX_SCAN_FOR_MODULES OFF)
  if(arg_OUTPUT_DIRECTORY)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${arg_OUTPUT_DIRECTORY})
  endif()
endfunction()
