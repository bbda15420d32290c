file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp dashboard/*.cpp data/*.cpp demo/*.cpp predict/*.cpp report/*.cpp schema/*.cpp steward/*.cpp sweep/*.cpp terminal/*.cpp)
add_executable(muster ${sources})
set_property(SOURCE commands/cli11.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(muster PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin INSTALL_RPATH $ORIGIN/../lib BUILD_WITH_INSTALL_RPATH ON)
target_compile_definitions(muster PRIVATE MUSTER_VERSION="${PROJECT_VERSION}" CLI11_COMPILE)
target_link_libraries(muster PRIVATE
  muster_server muster_site muster_edge muster_provisioning muster_images muster_cells CLI11::CLI11 nlohmann_json::nlohmann_json
  ZLIB::ZLIB Poco::Zip)
add_dependencies(muster_product muster)

# The dashboard's page is built into the program.
file(GLOB page_files CONFIGURE_DEPENDS dashboard/page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
foreach(page_file IN LISTS page_files)
  cmake_path(GET page_file FILENAME name)
  file(READ ${page_file} text)
  string(APPEND page "{\"${name}\", R\"page(${text})page\"},\n")
endforeach()
file(CONFIGURE OUTPUT page/page_files.inc CONTENT "@page@" @ONLY)
target_include_directories(muster PRIVATE . ${CMAKE_CURRENT_BINARY_DIR}/page)

install(TARGETS muster DESTINATION bin)

muster_copy(../deploy share/muster/deploy)
muster_copy(plugin_template share/muster/plugin-template)

get_directory_property(torch_version DIRECTORY ../executors DEFINITION Torch_VERSION)
set(description ${PROJECT_BINARY_DIR}/share/muster/build.json)
add_custom_target(muster_description
  COMMAND ${CMAKE_COMMAND} -DOUT=${description} -DSOURCE=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
    "-DCOMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" -DTORCH=${torch_version} -DHIGHWAY=${hwy_VERSION}
    -P ${PROJECT_SOURCE_DIR}/cmake/describe-build.cmake
  VERBATIM)
add_dependencies(muster muster_description)
install(FILES ${description} DESTINATION share/muster)
