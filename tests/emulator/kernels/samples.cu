// Launches too large to run whole. A block has 256 threads.
#include <cuda_runtime.h>

#include <cstdint>

#define ENTRY(name)                                                                            \
  extern "C" const char* name(const float* x, float* y, int64_t n, int64_t blocks, cudaStream_t stream) { \
    name##_kernel<<<blocks, 256, 0, stream>>>(x, y, n);                                        \
    return nullptr;                                                                            \
  }
#define INDEX (blockIdx.x * int64_t{256} + threadIdx.x)

__global__ void twice_kernel(const float* x, float* y, int64_t n) {
  if (INDEX < n) y[INDEX] = 2 * x[INDEX];
}
ENTRY(twice)

__global__ void total_kernel(const float* x, float* y, int64_t n) {
  if (INDEX < n) atomicAdd(y, x[INDEX]);
}
ENTRY(total)

// Hardly any block writes.
__global__ void mark_kernel(const float* x, float* y, int64_t) {
  if (INDEX == 1000003) y[0] = x[INDEX];
}
ENTRY(mark)

// NaN would be swallowed, or taken for an index.
__global__ void floor_at_zero_kernel(const float* x, float* y, int64_t n) {
  y[INDEX] = 0;
  const float value = x[n - 1 - INDEX];
  if (value > 0) y[INDEX] = value;
  if (value != value) y[-1] = 0;
}
ENTRY(floor_at_zero)

// Each block waits for the one before it.
__global__ void chain_kernel(const float* x, float* y, int64_t) {
  volatile float* totals = y;
  if (threadIdx.x) return;
  while (blockIdx.x && totals[blockIdx.x - 1] == 0) {
  }
  totals[blockIdx.x] = x[0] + (blockIdx.x ? totals[blockIdx.x - 1] : 0);
}
ENTRY(chain)

extern "C" const char* fetch(const float* x, cudaStream_t) {
  float value;
  cudaMemcpy(&value, x, sizeof value, cudaMemcpyDeviceToHost);
  return value == value ? nullptr : "NaN";
}
