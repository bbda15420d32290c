# muster_add_plugin(NAME [TORCH] [OUTPUT_DIRECTORY DIR] SOURCE...) makes the plugin NAME.so.
# TORCH links muster::torch, for a plugin with torch::nn models.
function(muster_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg TORCH OUTPUT_DIRECTORY "")
  add_library(${name} MODULE ${arg_UNPARSED_ARGUMENTS})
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
