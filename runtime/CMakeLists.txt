muster_layer(core SHARED
  abort_signal.cpp acceptance.cpp audit.cpp blob.cpp bytes.cpp catalog.cpp code_policy.cpp component_entry.cpp
  compression.cpp data_spec.cpp digest.cpp durable_state.cpp expansion.cpp file.cpp image_transforms.cpp job_check.cpp
  job_spec.cpp job_terms.cpp log.cpp memory.cpp metrics.cpp names.cpp option_reader.cpp option_value.cpp parallel.cpp
  participant.proto payload.cpp payload.proto payload_codec.cpp privacy.cpp process.cpp round_rules.cpp run.cpp
  safetensors.cpp samples.cpp schedule.cpp score_table.cpp setting.cpp task_context.cpp tensor.cpp testing.cpp
  text.cpp update.cpp)
set_target_properties(muster_core PROPERTIES
  OUTPUT_NAME muster LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS muster_core DESTINATION lib)
muster_copy(include include)
target_include_directories(muster_core PUBLIC include)
target_link_libraries(muster_core
  PUBLIC fmt::fmt protobuf::libprotobuf Threads::Threads
  PRIVATE OpenSSL::Crypto yaml-cpp::yaml-cpp spdlog::spdlog nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# What a plugin links: the same library, with the public headers alone.
add_library(muster_api INTERFACE)
add_library(muster::muster ALIAS muster_api)
target_include_directories(muster_api INTERFACE include)
target_compile_features(muster_api INTERFACE cxx_std_20)
target_link_libraries(muster_api INTERFACE $<LINK_ONLY:muster_core>)

muster_layer(wire STATIC
  bundle.cpp client.cpp file_set.cpp http.cpp https_server.cpp keyring.cpp kit.cpp messages.proto openssl.cpp
  proxy.cpp socket.cpp tls.cpp web_server.cpp)
target_link_libraries(muster_wire PUBLIC muster_core OpenSSL::SSL PRIVATE Poco::Net)

muster_layer(secure STATIC fixed_point.cpp masker.cpp primitives.cpp protocol.cpp secure.proto shamir.cpp unmasker.cpp)
target_link_libraries(muster_secure PUBLIC muster_wire)

muster_layer(store STATIC blob_folder.cpp cluster_store.cpp postgres_loader.cpp records.proto sql_store.cpp sqlite.cpp)
target_link_libraries(muster_store PUBLIC muster_core PRIVATE SQLite3::SQLite3 ${CMAKE_DL_LIBS})
find_package(libpqxx 8 REQUIRED)
muster_loadable(muster_postgres postgres lib/muster/support store/postgres.cpp)
target_include_directories(muster_postgres PRIVATE ${PROJECT_BINARY_DIR}/layers/store)
target_link_libraries(muster_postgres PRIVATE libpqxx::pqxx PostgreSQL::PostgreSQL)

muster_layer(server STATIC
  admin_routes.cpp attempt.cpp checkpoints.cpp cluster.cpp cluster_routes.cpp counters.cpp desk.cpp dispatch.cpp exchange.cpp
  exchange_edges.cpp follower.cpp gate.cpp job_archive.cpp job_run.cpp job_state.cpp leader.cpp loaded_job.cpp
  membership.cpp monitor.cpp open_round.cpp open_round_results.cpp posted_task.cpp record_json.cpp reports.cpp
  result_folder.cpp roster.cpp roster_edges.cpp routes.cpp running_task.cpp scheduler.cpp server.cpp server_config.cpp
  server_desk.cpp server_setup.cpp service_setup.cpp site_routes.cpp spool.cpp submission.cpp task_board.cpp tensorboard.cpp
  tensorboard.proto upload.cpp)
target_link_libraries(muster_server PUBLIC muster_secure muster_store PRIVATE absl::crc32c nlohmann_json::nlohmann_json)

target_compile_definitions(muster_server PRIVATE MUSTER_VERSION="${PROJECT_VERSION}")

muster_layer(site STATIC
  agent.cpp collector.cpp link.cpp machine.cpp outlet.cpp privacy_guard.cpp privacy_ledger.cpp pulse.cpp
  server_channel.cpp site_config.cpp site_policy.cpp state_folder.cpp supervisor.cpp task_pipeline.cpp worker.cpp
  worker_process.cpp)
target_link_libraries(muster_site PUBLIC muster_secure PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(muster_site PRIVATE MUSTER_VERSION="${PROJECT_VERSION}")

muster_layer(edge STATIC edge.cpp edge_job.cpp edge_rounds.cpp partial_sum.cpp uplink.cpp)
target_link_libraries(muster_edge PUBLIC muster_server muster_site)

muster_module(controllers
  controllers/collusion.cpp controllers/criterion.cpp controllers/cross_site_eval.cpp controllers/cyclic.cpp
  controllers/evaluation.cpp controllers/fedavg.cpp controllers/personal.cpp controllers/plugin.cpp
  controllers/scaffold.cpp controllers/server_optimizer.cpp controllers/statistics.cpp)

muster_module(aggregators
  aggregators/average.cpp aggregators/kernels.cpp aggregators/plugin.cpp aggregators/robust_rule.cpp
  aggregators/robust_rules.cpp aggregators/updates.cpp)
set_property(SOURCE aggregators/kernels.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON) # it includes itself
# Of the dozen targets on x86, these few are the ones that differ for floating-point sums and comparisons.
target_compile_definitions(muster_aggregators PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)")
target_include_directories(muster_aggregators PRIVATE aggregators)
target_link_libraries(muster_aggregators PRIVATE hwy::hwy)

muster_module(models models/plain_models.cpp)
