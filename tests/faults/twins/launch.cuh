// Each kernel here is right, until its `fault` argument switches on one realistic mistake.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>

constexpr int kWarp = 32;

inline unsigned blocks_for(int64_t count, int threads = kWarp) { return (count + threads - 1) / threads; }

inline const char* launch_error() {
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
