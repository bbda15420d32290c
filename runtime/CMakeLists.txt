muster_layer(core SHARED
  abort_signal.cpp acceptance.cpp audit.cpp participant.proto blob.cpp bytes.cpp catalog.cpp code_policy.cpp component_entry.cpp compression.cpp expansion.cpp job_terms.cpp privacy.cpp data_spec.cpp digest.cpp image_transforms.cpp metrics.cpp samples.cpp score_table.cpp
  schedule.cpp
  durable_state.cpp file.cpp job_check.cpp job_spec.cpp log.cpp memory.cpp names.cpp option_reader.cpp option_value.cpp parallel.cpp
  payload.cpp payload.proto payload_codec.cpp process.cpp round_rules.cpp run.cpp safetensors.cpp setting.cpp task_context.cpp
  tensor.cpp testing.cpp text.cpp update.cpp)
set_target_properties(muster_core PROPERTIES
  OUTPUT_NAME muster LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH $ORIGIN)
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
  bundle.cpp client.cpp file_set.cpp http.cpp https_server.cpp keyring.cpp kit.cpp messages.proto proxy.cpp openssl.cpp socket.cpp tls.cpp web_server.cpp)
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
  cluster.cpp cluster_routes.cpp counters.cpp follower.cpp leader.cpp monitor.cpp tensorboard.cpp tensorboard.proto
  admin_routes.cpp attempt.cpp desk.cpp exchange_edges.cpp roster_edges.cpp site_routes.cpp gate.cpp dispatch.cpp exchange.cpp job_archive.cpp job_run.cpp job_state.cpp loaded_job.cpp open_round.cpp posted_task.cpp
  reports.cpp roster.cpp routes.cpp running_task.cpp scheduler.cpp server.cpp server_config.cpp spool.cpp
  membership.cpp record_json.cpp result_folder.cpp submission.cpp task_board.cpp upload.cpp)
target_link_libraries(muster_server PUBLIC muster_secure muster_store PRIVATE absl::crc32c nlohmann_json::nlohmann_json)

target_compile_definitions(muster_server PRIVATE MUSTER_VERSION="${PROJECT_VERSION}")

muster_layer(site STATIC
  agent.cpp collector.cpp link.cpp machine.cpp outlet.cpp privacy_guard.cpp privacy_ledger.cpp pulse.cpp server_channel.cpp site_config.cpp site_policy.cpp state_folder.cpp supervisor.cpp task_pipeline.cpp worker.cpp
  worker_process.cpp)
target_link_libraries(muster_site PUBLIC muster_secure PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(muster_site PRIVATE MUSTER_VERSION="${PROJECT_VERSION}")

muster_layer(edge STATIC edge.cpp edge_job.cpp edge_rounds.cpp partial_sum.cpp uplink.cpp)
target_link_libraries(muster_edge PUBLIC muster_server muster_site)

muster_module(controllers
  controllers/cross_site_eval.cpp controllers/cyclic.cpp controllers/evaluation.cpp controllers/fedavg.cpp
  controllers/plugin.cpp controllers/criterion.cpp controllers/scaffold.cpp controllers/server_optimizer.cpp
  controllers/collusion.cpp controllers/personal.cpp controllers/statistics.cpp)

muster_module(aggregators
  aggregators/average.cpp aggregators/kernels.cpp aggregators/plugin.cpp aggregators/robust_rule.cpp
  aggregators/robust_rules.cpp aggregators/updates.cpp)
# Of the dozen targets on x86, these few are the ones that differ for floating-point sums and comparisons.
target_compile_definitions(muster_aggregators PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)")
target_include_directories(muster_aggregators PRIVATE aggregators)
target_link_libraries(muster_aggregators PRIVATE hwy::hwy)

muster_module(models models/plain_models.cpp)
