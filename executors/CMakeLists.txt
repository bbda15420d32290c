muster_module(shift shift.cpp)

muster_module(python python/executor.cpp python/script_run.cpp python/script_scores.cpp)
target_link_libraries(muster_python PRIVATE muster_scripts)
muster_copy(../python share/muster/python)

find_package(PNG REQUIRED)
find_package(libjpeg-turbo REQUIRED)
muster_layer(images STATIC image_file.cpp orientation.cpp)
set_target_properties(muster_images PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(muster_images PUBLIC muster::muster PRIVATE fmt::fmt PNG::PNG libjpeg-turbo::jpeg)

# What the dataset formats share with the library that reads tables.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
muster_layer(cells STATIC)
set_target_properties(muster_cells PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(muster_cells PUBLIC muster::muster fmt::fmt ZLIB::ZLIB PRIVATE PkgConfig::libzip ${CMAKE_DL_LIBS})

file(GLOB readers CONFIGURE_DEPENDS datasets/*.cpp)
muster_module(datasets ${readers})
target_link_libraries(muster_datasets PRIVATE muster_cells muster_images)

find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)
find_package(EXPAT REQUIRED)
find_package(PostgreSQL 17 REQUIRED)
# GNU libiconv has its encodings built in, where the C library's needs files that a small container lacks.
find_library(ICONV_LIBRARY iconv REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS tables/*.cpp)
muster_loadable(muster_tables tables lib/muster/support ${sources})
target_link_libraries(muster_tables PRIVATE muster_cells nlohmann_json::nlohmann_json
  Arrow::arrow_shared Parquet::parquet_shared EXPAT::EXPAT PostgreSQL::PostgreSQL SQLite3::SQLite3 ${ICONV_LIBRARY})
set_target_properties(muster_datasets muster_tables PROPERTIES CXX_VISIBILITY_PRESET hidden)

# Whole numbers that masks can hide, for boosting and for the analyses.
muster_layer(sums STATIC)
set_target_properties(muster_sums PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(muster_sums PUBLIC muster::muster PRIVATE fmt::fmt)

add_subdirectory(boosting)

find_package(Eigen3 REQUIRED)
find_path(BOOST_MATH_HEADERS boost/math/distributions/normal.hpp REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS analysis/*.cpp)
muster_module(analysis ${sources})
target_include_directories(muster_analysis PRIVATE analysis)
target_include_directories(muster_analysis SYSTEM PRIVATE ${BOOST_MATH_HEADERS})
target_link_libraries(muster_analysis PRIVATE muster_sums Eigen3::Eigen nlohmann_json::nlohmann_json)
# Eigen would size its blocks by the processor's caches, and the order of a sum must not depend on the machine.
target_compile_definitions(muster_analysis PRIVATE EIGEN_NO_CPUID EIGEN_DONT_PARALLELIZE)
set_target_properties(muster_analysis PROPERTIES CXX_VISIBILITY_PRESET hidden)

if(MUSTER_TORCH)
  find_package(Torch REQUIRED)

  # What a plugin with a torch::nn model links.
  add_library(muster_torch_api INTERFACE)
  add_library(muster::torch ALIAS muster_torch_api)
  target_include_directories(muster_torch_api INTERFACE torch/include)
  target_link_libraries(muster_torch_api INTERFACE muster::muster torch)
  muster_copy(torch/include include)

  file(GLOB sources CONFIGURE_DEPENDS torch/*.cpp)
  muster_module(torch ON_DEMAND ${sources})
  target_link_libraries(muster_torch PRIVATE muster::torch)
endif()
