// The module that puts a site's rows on a GPU. It is all of Muster that uses CUDA's API.

#include <cuda_runtime.h>

#include "gpu_rows.hpp"

namespace muster::boosting::gpu {
namespace {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  throw DeviceError(std::string("the GPU has failed to ") + doing + ": " + cudaGetErrorString(status));
}

template <class Kernel>
__global__ void run_each(std::size_t count, Kernel kernel) {
  const std::size_t index = (std::size_t{blockIdx.x} * threads_in_block) + threadIdx.x;
  if (index < count) kernel(index);
}

template <class Kernel>
__global__ void run_blocks(Kernel kernel) {
  // Doubles, so that it is aligned for any use.
  extern __shared__ double shared_memory[];
#pragma unroll
  for (int phase = 0; phase < phases; ++phase) {
    kernel(phase, Thread{blockIdx.x, threadIdx.x, reinterpret_cast<std::uint32_t*>(shared_memory)});
    __syncthreads();
  }
}

/// All work goes to the default stream, in order.
struct CudaDevice {
  int number;

  void select() const { check(cudaSetDevice(number), "start"); }

  static std::size_t free_bytes() {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "tell its free memory");
    return free;
  }

  static std::shared_ptr<void> allocate(std::size_t bytes) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "find room for boosting's data");
    return {memory, [](void* own) { cudaFree(own); }};
  }

  static void copy(void* to, const void* from, std::size_t bytes) {
    if (bytes > 0) check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "run a kernel or copy data");
  }

  template <class Kernel>
  static void for_each(std::size_t count, const Kernel& kernel) {
    if (count == 0) return;
    run_each<<<grid_of((count + threads_in_block - 1) / threads_in_block), threads_in_block>>>(count, kernel);
    check(cudaGetLastError(), "launch a kernel");
  }

  template <class Kernel>
  static void for_blocks(std::size_t count, const Kernel& kernel) {
    if (count == 0) return;
    run_blocks<<<grid_of(count), threads_in_block, Kernel::shared_words * sizeof(std::uint32_t)>>>(kernel);
    check(cudaGetLastError(), "launch a kernel");
  }

  static unsigned grid_of(std::size_t blocks) {
    if (blocks > 0x7FFFFFFF) throw DeviceError("the data have too many rows and features for one launch on a GPU");
    return static_cast<unsigned>(blocks);
  }
};

const char* obstacle(int device) {
  cudaFuncAttributes attributes;
  cudaError_t status = cudaSetDevice(device);
  // This fails if the module has no code for the GPU.
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, run_each<ListRows>);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) return "the machine has no NVIDIA driver, or one that is too old";
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

std::unique_ptr<BinnedRows> open_rows(int device, const RowsSetup& setup) { return rows_on(CudaDevice{device}, setup); }

}  // namespace
}  // namespace muster::boosting::gpu

extern "C" __attribute__((visibility("default"))) const muster::boosting::GpuModule muster_gpu_module{
    muster::boosting::gpu::obstacle, muster::boosting::gpu::open_rows};
