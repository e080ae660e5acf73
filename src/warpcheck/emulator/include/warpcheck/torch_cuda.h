// torch's CUDA streams, guards and error checks: c10/cuda and ATen/cuda.
#pragma once

#include <c10/core/Device.h>
#include <c10/util/Exception.h>

#include <optional>

#include "warpcheck/cublas_types.h"
#include "warpcheck/cuda.h"

#define C10_CUDA_CHECK(call)                                                                          \
  do {                                                                                                \
    const cudaError_t warpcheck_error = (call);                                                       \
    if (warpcheck_error != cudaSuccess) cudaGetLastError();                                           \
    TORCH_CHECK(warpcheck_error == cudaSuccess, "CUDA error: ", cudaGetErrorString(warpcheck_error)); \
  } while (0)
#define AT_CUDA_CHECK(call) C10_CUDA_CHECK(call)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define TORCH_CUDABLAS_CHECK(call)                                        \
  do {                                                                    \
    const cublasStatus_t warpcheck_status = (call);                       \
    TORCH_CHECK(warpcheck_status == CUBLAS_STATUS_SUCCESS,                \
                "CUDA error: ", cublasGetStatusString(warpcheck_status)); \
  } while (0)

namespace c10::cuda {

class CUDAStream {
 public:
  explicit CUDAStream(cudaStream_t handle) : handle_(handle) {}
  operator cudaStream_t() const { return handle_; }
  cudaStream_t stream() const { return handle_; }
  int64_t id() const { return int64_t(handle_); }
  Device device() const { return kCPU; }
  DeviceIndex device_index() const { return 0; }
  bool query() const { return true; }
  void synchronize() const { C10_CUDA_CHECK(cudaStreamSynchronize(handle_)); }

 private:
  cudaStream_t handle_;
};

inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return CUDAStream(warpcheck::current_stream()); }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return CUDAStream(nullptr); }
inline CUDAStream getStreamFromExternal(cudaStream_t handle, DeviceIndex) { return CUDAStream(handle); }
inline CUDAStream getStreamFromPool(bool = false, DeviceIndex = -1) {
  cudaStream_t handle;
  cudaStreamCreate(&handle);
  return CUDAStream(handle);
}
inline void setCurrentCUDAStream(CUDAStream stream) { warpcheck::set_current_stream(stream); }
inline DeviceIndex current_device() { return 0; }
inline DeviceIndex device_count() { return 1; }
inline void set_device(DeviceIndex) {}
inline void device_synchronize() { C10_CUDA_CHECK(cudaDeviceSynchronize()); }

// There is one device, so there is nothing to guard.
struct CUDAGuard {
  CUDAGuard() = default;
  explicit CUDAGuard(std::optional<Device>) {}
  explicit CUDAGuard(DeviceIndex) {}
  void set_device(Device) {}
  void set_index(DeviceIndex) {}
};
using OptionalCUDAGuard = CUDAGuard;

class CUDAStreamGuard {
 public:
  explicit CUDAStreamGuard(CUDAStream stream) { setCurrentCUDAStream(stream); }
  CUDAStreamGuard(const CUDAStreamGuard&) = delete;
  ~CUDAStreamGuard() { setCurrentCUDAStream(outer_); }

 private:
  CUDAStream outer_ = getCurrentCUDAStream();
};

}  // namespace c10::cuda

namespace at::cuda {

using namespace c10::cuda;

inline bool is_available() { return true; }
inline int warp_size() { return warpSize; }
inline cudaDeviceProp* getDeviceProperties(DeviceIndex) {
  static cudaDeviceProp properties;
  return &properties;
}
inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(0); }
inline cublasHandle_t getCurrentCUDABlasHandle() {
  static cublasContext handle;
  handle.stream = getCurrentCUDAStream();
  return &handle;
}
template <class T>
constexpr T ATenCeilDiv(T a, T b) {
  return (a + b - 1) / b;
}

}  // namespace at::cuda

// The rewriter sends `torch::cuda` here.
namespace torch::warpcheck_cuda {

using namespace at::cuda;
inline void synchronize(int64_t = -1) { device_synchronize(); }

}  // namespace torch::warpcheck_cuda
