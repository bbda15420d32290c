muster_module(shift shift.cpp)

muster_module(datasets datasets/idx.cpp)
target_link_libraries(muster_datasets PRIVATE ZLIB::ZLIB)

if(MUSTER_TORCH)
  find_package(Torch REQUIRED)

  # What a plugin with a torch::nn model links.
  add_library(muster_torch_api INTERFACE)
  add_library(muster::torch ALIAS muster_torch_api)
  target_include_directories(muster_torch_api INTERFACE torch/include)
  target_link_libraries(muster_torch_api INTERFACE muster::muster torch)
  muster_copy(torch/include include)

  muster_module(torch ON_DEMAND torch/executors.cpp torch/models.cpp)
  target_link_libraries(muster_torch PRIVATE muster::torch)
endif()
