// In-place complex transforms through cuFFT, from a cache of plans.
//
// Lengths and batches are powers of two, so there are few plans and none is ever destroyed: a captured CUDA
// graph may still need it. The caller lends the work area, so streams share nothing that a transform writes.
#pragma once

#include <cufft.h>

#include <map>
#include <mutex>
#include <tuple>

#include "common.cuh"

struct Transforms {
  int64_t length;
  void* work_area;
  int64_t work_bytes;
  cudaStream_t stream;

  const char* run(float2* rows, int64_t batch, int direction) const {
    // A plan holds its stream and work area, so it serves one host thread at a time.
    static std::mutex mutex;
    const std::lock_guard<std::mutex> lock(mutex);
    Plan plan;
    RETURN_IF_FAILED(find(batch, plan));
    if (plan.work_bytes > static_cast<size_t>(work_bytes)) return "cuFFT needs a larger work area";
    const bool ran = cufftSetStream(plan.handle, stream) == CUFFT_SUCCESS &&
                     cufftSetWorkArea(plan.handle, work_area) == CUFFT_SUCCESS &&
                     cufftExecC2C(plan.handle, rows, rows, direction) == CUFFT_SUCCESS;
    return ran ? nullptr : "cuFFT could not run a transform";
  }

 private:
  struct Plan {
    cufftHandle handle;
    size_t work_bytes;
  };

  const char* find(int64_t batch, Plan& plan) const {
    static std::map<std::tuple<int, int64_t, int64_t>, Plan> plans;
    int device;
    if (cudaGetDevice(&device) != cudaSuccess) return launch_error();
    const auto key = std::make_tuple(device, length, batch);
    if (const auto found = plans.find(key); found != plans.end()) {
      plan = found->second;
      return nullptr;
    }
    long long n = length;
    if (cufftCreate(&plan.handle) != CUFFT_SUCCESS) return "cuFFT could not create a plan";
    if (cufftSetAutoAllocation(plan.handle, 0) != CUFFT_SUCCESS ||
        cufftMakePlanMany64(plan.handle, 1, &n, nullptr, 1, n, nullptr, 1, n, CUFFT_C2C, batch,
                            &plan.work_bytes) != CUFFT_SUCCESS) {
      cufftDestroy(plan.handle);
      return "cuFFT could not plan a transform of this size";
    }
    plans[key] = plan;
    return nullptr;
  }
};
