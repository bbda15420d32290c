file(GLOB sources CONFIGURE_DEPENDS trees/*.cpp)
add_library(muster_trees STATIC ${sources})
set_target_properties(muster_trees PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_include_directories(muster_trees PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(muster_trees PRIVATE muster::muster)
# Nothing here reads the processor's floating-point flags, and sparing them lets a choice become a vector instruction.
target_compile_options(muster_trees PRIVATE -fno-trapping-math)

file(GLOB sources CONFIGURE_DEPENDS *.cpp site/*.cpp)
muster_module(boosting ON_DEMAND ${sources})
target_link_libraries(muster_boosting PRIVATE
  muster_trees muster_sums hwy::hwy_contrib nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# The module for GPUs is one file that links nothing of Muster, so nvcc is called directly. CUDA's runtime is linked
# statically and loads the driver itself, so the module needs no toolkit where it runs.
find_program(MUSTER_NVCC nvcc DOC "Builds boosting's module for GPUs. OFF leaves that out.")
if(MUSTER_NVCC)
  set(module ${PROJECT_BINARY_DIR}/lib/muster/support/boosting_cuda.so)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/muster/support) # Make, unlike Ninja, would not
  add_custom_command(
    OUTPUT ${module}
    COMMAND ${MUSTER_NVCC} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20 -O3 --shared --expt-relaxed-constexpr
      --fmad=false # as -ffp-contract=off is for the host
      --Werror all-warnings -Xcompiler=-fPIC,-fvisibility=hidden,-ffp-contract=off
      "-gencode=arch=compute_75,code=[sm_75,compute_75]" -gencode=arch=compute_80,code=sm_80
      -gencode=arch=compute_90,code=sm_90
      -MD -MF cuda.d -o ${module} ${CMAKE_CURRENT_SOURCE_DIR}/trees/cuda.cu
    DEPENDS trees/cuda.cu
    DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/cuda.d
    VERBATIM)
  add_custom_target(muster_boosting_cuda DEPENDS ${module})
  add_dependencies(muster_product muster_boosting_cuda)
  install(PROGRAMS ${module} DESTINATION lib/muster/support)
endif()
