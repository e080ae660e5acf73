// What every kernel file shares: strided views, dtype dispatch and checked launches.
//
// An entry point returns null, or a message that Python raises. It takes its tensors as pointers, and all
// their strides in one list, in the same order. Arithmetic is float32 whatever the tensors hold.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#define RETURN_IF_FAILED(call)                    \
  do {                                            \
    if (const char* error = (call)) return error; \
  } while (false)

// The positions in DTYPES of _arguments.py.
enum Dtype { kFloat32, kFloat16, kBfloat16 };

__device__ inline float widen(float value) { return value; }
__device__ inline float widen(__half value) { return __half2float(value); }
__device__ inline float widen(__nv_bfloat16 value) { return __bfloat162float(value); }

__device__ inline void store(float* to, float value) { *to = value; }
__device__ inline void store(__half* to, float value) { *to = __float2half(value); }
__device__ inline void store(__nv_bfloat16* to, float value) { *to = __float2bfloat16(value); }

// A tensor of any layout. Offsets are 64-bit, and only single elements are touched, so none need be aligned.
template <typename T, int Rank>
struct View {
  T* data;
  int64_t stride[Rank];

  template <typename... Index>
  __device__ int64_t offset(Index... index) const {
    static_assert(sizeof...(Index) == Rank, "one index for each axis");
    int axis = 0;
    int64_t sum = 0;
    ((sum += index * stride[axis++]), ...);
    return sum;
  }

  template <typename... Index>
  __device__ T* at(Index... index) const {
    return data + offset(index...);
  }

  template <typename... Index>
  __device__ float operator()(Index... index) const {
    return widen(*at(index...));
  }
};

// Takes this view's strides off the front of the list.
template <typename T, int Rank>
View<T, Rank> next_view(void* data, const int64_t*& strides) {
  View<T, Rank> view{static_cast<T*>(data), {}};
  for (int64_t& stride : view.stride) stride = *strides++;
  return view;
}

// Calls `run` with a value of the element type, and returns its error.
template <typename Run>
const char* with_dtype(int64_t dtype, Run run) {
  switch (dtype) {
    case kFloat32:
      return run(float{});
    case kFloat16:
      return run(__half{});
    case kBfloat16:
      return run(__nv_bfloat16{});
  }
  return "unsupported dtype";
}

inline const char* launch_error() {
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

__host__ __device__ inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

constexpr int kMaxBlocks = 2147483647;  // along x; the other two axes of a grid end at 65,535

inline int64_t next_power_of_two(int64_t count) {
  int64_t power = 1;
  while (power < count) power *= 2;
  return power;
}

inline int at_most(int64_t count, int limit) { return static_cast<int>(std::min<int64_t>(count, limit)); }

// A view whose dtype is known only at run time, for small tensors that deserve no code of their own.
template <int Rank>
struct AnyView {
  View<char, Rank> elements;
  int64_t dtype;

  template <typename... Index>
  __device__ float operator()(Index... index) const {
    const int64_t offset = elements.offset(index...);
    const void* data = elements.data;
    if (dtype == kFloat16) return widen(static_cast<const __half*>(data)[offset]);
    if (dtype == kBfloat16) return widen(static_cast<const __nv_bfloat16*>(data)[offset]);
    return static_cast<const float*>(data)[offset];
  }
};
