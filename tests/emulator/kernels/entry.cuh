// Every kernel of these tests takes (x, y, n). ENTRY(name) makes an entry point for `name_kernel`.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

// `shape` holds the grid's x and y, the threads of a block and the bytes of dynamic shared memory.
#define HOST(name) \
  extern "C" const char* name(const float* x, float* y, int64_t n, const int64_t* shape, cudaStream_t stream)

#define LAUNCH(...) __VA_ARGS__<<<dim3(shape[0], shape[1]), shape[2], shape[3], stream>>>(x, y, n)

#define ENTRY(name)        \
  HOST(name) {             \
    LAUNCH(name##_kernel); \
    return nullptr;        \
  }

#define ARGUMENTS const float *x, float *y, int n

constexpr unsigned kAll = 0xffffffff;

inline const char* message_of(cudaError_t error) { return error ? cudaGetErrorString(error) : nullptr; }
