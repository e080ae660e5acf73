// What nvcc gives the host code of a .cu file, for the same code under the C++ compiler.
#pragma once

#include <cuda_runtime.h>
#include <math.h>
#include <stdlib.h>

#include <algorithm>

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes = 0,
                                                struct CUstream_st* stream = nullptr);

// A kernel that the split missed, in a macro or a header, must never compile as a host function.
#undef __global__
#define __global__ [[a kernel needs nvcc]]

#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__

// The runtime's header lets these take a kernel only when nvcc reads it.
#define WARPCHECK_TAKES_KERNEL(name)                              \
  template <typename... Parameters, typename... Rest>             \
  cudaError_t name(void (*kernel)(Parameters...), Rest... rest) { \
    return name(reinterpret_cast<const void*>(kernel), rest...);  \
  }
WARPCHECK_TAKES_KERNEL(cudaFuncSetAttribute)
WARPCHECK_TAKES_KERNEL(cudaFuncSetCacheConfig)

// nvcc's own overloads, and no others: a call that it finds ambiguous must fail here too.
#define WARPCHECK_MIN_MAX(Result, A, B)                                 \
  static inline Result min(A a, B b) { return std::min<Result>(a, b); } \
  static inline Result max(A a, B b) { return std::max<Result>(a, b); }
#define WARPCHECK_INTEGER_MIN_MAX(T)                    \
  WARPCHECK_MIN_MAX(T, T, T)                            \
  WARPCHECK_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  WARPCHECK_MIN_MAX(unsigned T, T, unsigned T)          \
  WARPCHECK_MIN_MAX(unsigned T, unsigned T, T)
#define WARPCHECK_FLOAT_MIN_MAX(Result, A, B)                               \
  static inline Result min(A a, B b) { return fmin(Result(a), Result(b)); } \
  static inline Result max(A a, B b) { return fmax(Result(a), Result(b)); }

WARPCHECK_INTEGER_MIN_MAX(int)
WARPCHECK_INTEGER_MIN_MAX(long)
WARPCHECK_INTEGER_MIN_MAX(long long)
WARPCHECK_FLOAT_MIN_MAX(float, float, float)
WARPCHECK_FLOAT_MIN_MAX(double, double, double)
WARPCHECK_FLOAT_MIN_MAX(double, float, double)
WARPCHECK_FLOAT_MIN_MAX(double, double, float)
