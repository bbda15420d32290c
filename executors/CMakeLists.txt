muster_module(shift shift.cpp)

muster_module(python python/executor.cpp python/script_run.cpp)
target_link_libraries(muster_python PRIVATE muster_scripts)
muster_copy(../python share/muster/python)

find_package(PNG REQUIRED)
find_package(libjpeg-turbo REQUIRED)
muster_layer(images STATIC image_file.cpp orientation.cpp)
set_target_properties(muster_images PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(muster_images PUBLIC muster::muster PRIVATE fmt::fmt PNG::PNG libjpeg-turbo::turbojpeg)

set(readers array_split arrays csv_header file_dataset files idx images labelled_rows labels libsvm npy plugin table tables)
list(TRANSFORM readers REPLACE .+ datasets/\\0.cpp)
muster_module(datasets ${readers})
target_link_libraries(muster_datasets PRIVATE muster_images ZLIB::ZLIB ${CMAKE_DL_LIBS})

find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)
muster_loadable(muster_arrow arrow lib/muster/support datasets/arrow_cells.cpp)
target_link_libraries(muster_arrow PRIVATE fmt::fmt Arrow::arrow_shared Parquet::parquet_shared)

set(boosting
  agreement binned_rows controller executor forest grower model_json objective params protocol scores site_rows)
list(TRANSFORM boosting REPLACE .+ boosting/\\0.cpp)
muster_module(boosting ON_DEMAND ${boosting})
target_link_libraries(muster_boosting PRIVATE hwy::hwy_contrib nlohmann_json::nlohmann_json)

if(MUSTER_TORCH)
  find_package(Torch REQUIRED)

  # What a plugin with a torch::nn model links.
  add_library(muster_torch_api INTERFACE)
  add_library(muster::torch ALIAS muster_torch_api)
  target_include_directories(muster_torch_api INTERFACE torch/include)
  target_link_libraries(muster_torch_api INTERFACE muster::muster torch)
  muster_copy(torch/include include)

  muster_module(torch ON_DEMAND
    torch/evaluator.cpp torch/loss.cpp torch/models.cpp torch/optimizer.cpp torch/plugin.cpp torch/script_model.cpp
    torch/trainer.cpp torch/vision_models.cpp)
  target_link_libraries(muster_torch PRIVATE muster::torch)
endif()
