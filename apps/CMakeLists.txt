add_executable(muster
  admin.cpp aggregate_command.cpp census.cpp predict_command.cpp site_check_command.cpp
  cli11.cpp components_command.cpp data_command.cpp data_split.cpp demo_command.cpp
  fashion_mnist.cpp job_commands.cpp job_progress.cpp main.cpp provision_command.cpp scaffold_commands.cpp
  server_commands.cpp simulate_command.cpp site_commands.cpp stop_signal.cpp table.cpp)
set_target_properties(muster PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin INSTALL_RPATH $ORIGIN/../lib)
target_compile_definitions(muster PRIVATE MUSTER_VERSION="${PROJECT_VERSION}" CLI11_COMPILE)
target_link_libraries(muster PRIVATE
  muster_server muster_site muster_provisioning muster_images CLI11::CLI11 nlohmann_json::nlohmann_json ZLIB::ZLIB)
add_dependencies(muster_product muster)

install(TARGETS muster DESTINATION bin)

muster_copy(plugin_template share/muster/plugin-template)
