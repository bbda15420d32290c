muster_layer(core SHARED)
set_target_properties(muster_core PROPERTIES
  OUTPUT_NAME muster LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS muster_core DESTINATION lib)
muster_copy(include include)
target_include_directories(muster_core PUBLIC include)
target_link_libraries(muster_core
  PUBLIC fmt::fmt protobuf::libprotobuf Threads::Threads
  PRIVATE absl::symbolize OpenSSL::Crypto yaml-cpp::yaml-cpp spdlog::spdlog nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# What a plugin links: the same library, with the public headers alone.
add_library(muster_api INTERFACE)
add_library(muster::muster ALIAS muster_api)
target_include_directories(muster_api INTERFACE include)
target_compile_features(muster_api INTERFACE cxx_std_20)
target_link_libraries(muster_api INTERFACE $<LINK_ONLY:muster_core>)

muster_layer(wire STATIC)
target_link_libraries(muster_wire PUBLIC muster_core OpenSSL::SSL PRIVATE Poco::Net)

muster_layer(secure STATIC)
target_link_libraries(muster_secure PUBLIC muster_wire)

muster_layer(protocols STATIC)
target_link_libraries(muster_protocols PUBLIC muster_wire PRIVATE muster_secure)

muster_layer(store STATIC backup.cpp blob_folder.cpp cluster_store.cpp postgres_loader.cpp records.proto sql_store.cpp sqlite.cpp)
target_link_libraries(muster_store PUBLIC muster_core PRIVATE SQLite3::SQLite3 ${CMAKE_DL_LIBS})
find_package(libpqxx 8 REQUIRED)
muster_loadable(muster_postgres postgres lib/muster/support store/postgres.cpp)
target_include_directories(muster_postgres PRIVATE ${PROJECT_BINARY_DIR}/layers/store)
target_link_libraries(muster_postgres PRIVATE muster_core libpqxx::pqxx PostgreSQL::PostgreSQL)

muster_layer(client STATIC)
target_link_libraries(muster_client PUBLIC muster_wire)

muster_layer(broker STATIC)
target_link_libraries(muster_broker PUBLIC muster_wire)

muster_layer(rounds STATIC)
target_link_libraries(muster_rounds PUBLIC muster_broker muster_protocols muster_store)

muster_layer(server STATIC)
target_link_libraries(muster_server PUBLIC muster_rounds muster_client PRIVATE absl::crc32c nlohmann_json::nlohmann_json)

muster_layer(site STATIC)
target_link_libraries(muster_site PUBLIC muster_client muster_protocols PRIVATE nlohmann_json::nlohmann_json)

muster_layer(edge STATIC)
target_link_libraries(muster_edge PUBLIC muster_rounds muster_client)

foreach(layer client server)
  target_compile_definitions(muster_${layer} PRIVATE MUSTER_VERSION="${PROJECT_VERSION}")
endforeach()

# The host of Python processes, for the components that run scripts. Like them, it sees only the public headers.
muster_layer(scripts STATIC)
set_target_properties(muster_scripts PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(muster_scripts PUBLIC muster::muster fmt::fmt nlohmann_json::nlohmann_json)

muster_module(controllers
  controllers/baseline.cpp controllers/collusion.cpp controllers/criterion.cpp controllers/cross_site_eval.cpp
  controllers/cyclic.cpp controllers/evaluate.cpp controllers/evaluation.cpp
  controllers/fedavg.cpp controllers/fedbuff.cpp controllers/noisy_moments.cpp controllers/personal.cpp controllers/plugin.cpp
  controllers/scaffold.cpp controllers/scorers.cpp controllers/server_optimizer.cpp controllers/standing.cpp
  controllers/statistics.cpp controllers/python/components.cpp controllers/python/lent_results.cpp
  controllers/python/scripted_round.cpp controllers/python/server_script.cpp)
target_link_libraries(muster_controllers PRIVATE muster_scripts)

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

# The test kit for controllers runs the server's own round loop, so it is a library of its own that no plugin loads.
muster_layer(testing SHARED)
set_target_properties(muster_testing PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
target_link_libraries(muster_testing PRIVATE muster_rounds INTERFACE muster_api)
target_link_options(muster_testing PRIVATE LINKER:--exclude-libs,ALL)
add_library(muster::testing ALIAS muster_testing)
add_dependencies(muster_product muster_testing)
install(TARGETS muster_testing DESTINATION lib)
