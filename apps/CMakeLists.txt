add_executable(muster
  admin.cpp aggregate_command.cpp census.cpp cert_commands.cpp cli11.cpp completion_command.cpp components_command.cpp
  curves.cpp dashboard/dashboard.cpp dashboard/page.cpp dashboard/sources.cpp dashboard_command.cpp data_command.cpp
  data_split.cpp demo_command.cpp fashion_mnist.cpp job_commands.cpp job_progress.cpp main.cpp predict_command.cpp
  provision_command.cpp scaffold_commands.cpp server_commands.cpp simulate_command.cpp site_check_command.cpp
  site_commands.cpp site_inspect_command.cpp status_line.cpp stop_signal.cpp sweep_command.cpp sweep_plan.cpp
  sweep_report.cpp table.cpp zip.cpp)
set_property(SOURCE cli11.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(muster PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin INSTALL_RPATH $ORIGIN/../lib BUILD_WITH_INSTALL_RPATH ON)
target_compile_definitions(muster PRIVATE MUSTER_VERSION="${PROJECT_VERSION}" CLI11_COMPILE)
target_link_libraries(muster PRIVATE
  muster_edge muster_provisioning muster_images CLI11::CLI11 nlohmann_json::nlohmann_json ZLIB::ZLIB
  Poco::Zip)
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
