# The CMake package that plugins find, in the build folder and in an installation alike.

include(CMakePackageConfigHelpers)

execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
  OUTPUT_VARIABLE MUSTER_STDLIB OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH ${MUSTER_STDLIB} MUSTER_STDLIB)

set(package ${PROJECT_BINARY_DIR}/lib/cmake/muster)
configure_file(cmake/muster-config.cmake.in ${package}/muster-config.cmake @ONLY)
configure_file(cmake/muster-plugin.cmake ${package}/muster-plugin.cmake COPYONLY)
write_basic_package_version_file(${package}/muster-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${package} DESTINATION lib/cmake)
