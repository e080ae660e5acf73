// Kernels that break a rule, for some `n` or some launch.
#include <cassert>
#include <vector>

#include "entry.cuh"

__global__ void copy_kernel(ARGUMENTS) { y[threadIdx.x] = x[threadIdx.x + n]; }
ENTRY(copy)
HOST(checked_copy) {
  LAUNCH(copy_kernel);
  return message_of(cudaGetLastError());
}
HOST(default_stream) {
  if (n & 1) cudaStreamSynchronize(stream);
  copy_kernel<<<1, 1>>>(x, y, 0);
  if (n & 2) cudaDeviceSynchronize();
  return nullptr;
}
HOST(host_pointer) {
  const std::vector<float> on_host(1);
  copy_kernel<<<1, 1, 0, stream>>>(on_host.data(), y, 0);
  return message_of(cudaDeviceSynchronize());
}
HOST(bad_then_huge) {
  copy_kernel<<<dim3(1, 65536), 1, 0, stream>>>(x, y, 0);
  copy_kernel<<<1 << 30, 1, 0, stream>>>(x, y, 0);
  return n ? message_of(cudaGetLastError()) : nullptr;
}

__global__ void __launch_bounds__(64) bounded_kernel(ARGUMENTS) { y[0] = 1; }
ENTRY(bounded)

__global__ void both_shared_kernel(ARGUMENTS) {
  __shared__ float fixed[8192];
  fixed[threadIdx.x] = x[0];
  __syncthreads();
  y[0] = fixed[n];
}
ENTRY(both_shared)

__global__ void overwrite_kernel(ARGUMENTS) { y[threadIdx.x + n] = 1; }
ENTRY(overwrite)

__global__ void block_copy_kernel(ARGUMENTS) { memcpy(y, x, n * sizeof(float)); }
ENTRY(block_copy)

__global__ void shared_overrun_kernel(ARGUMENTS) {
  __shared__ float first[32], second[32];
  second[threadIdx.x] = 0;
  first[threadIdx.x + n] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = first[threadIdx.x] + second[threadIdx.x];
}
ENTRY(shared_overrun)

// Reads 32 values of which `n` were written. x[0] says how they are used.
__global__ void stale_kernel(ARGUMENTS) {
  extern __shared__ float values[];
  __shared__ float copies[32];
  if (threadIdx.x < n) values[threadIdx.x] = 1;
  __syncthreads();
  copies[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  float result = 0;
  for (int i = 0; i < (x[0] ? 32 : n); ++i)
    result = x[0] == 2 ? fmaxf(result, copies[i]) : result + copies[i];
  y[threadIdx.x] += result;
}
ENTRY(stale)

__global__ void assertion_kernel(ARGUMENTS) { assert(threadIdx.x < n); }
ENTRY(assertion)

__global__ void endless_kernel(ARGUMENTS) {
  unsigned left = n;
  while (left != 0) left = left * 3 + 2;
  y[0] = left;
}
ENTRY(endless)

__global__ void endless_together_kernel(ARGUMENTS) {
  __shared__ float values[64];
  values[threadIdx.x] = x[threadIdx.x];
  for (int step = n; step > 0; step = (step + 1) / 2) {
    __syncthreads();
    if (threadIdx.x == 0) values[0] = fmaxf(values[0], values[step]);
  }
  y[0] = values[0];
}
ENTRY(endless_together)

__global__ void long_loop_kernel(ARGUMENTS) {
  float value = x[0];
  for (int i = 0; i < n; ++i) value = value * 0.5f + x[0];
  y[0] = value;
}
ENTRY(long_loop)

__global__ void absent_lanes_kernel(ARGUMENTS) {
  if (threadIdx.x < n) y[threadIdx.x] = __shfl_down_sync(kAll, x[threadIdx.x], 1);
  __syncthreads();
  y[threadIdx.x] += 1;
}
ENTRY(absent_lanes)

__global__ void split_barrier_kernel(ARGUMENTS) {
  if (threadIdx.x < n) {
    y[threadIdx.x] = 1;
    __syncthreads();  // first
    y[threadIdx.x] += x[0];
  } else {
    __syncthreads();  // second
  }
}
ENTRY(split_barrier)

__global__ void wait_for_block_kernel(ARGUMENTS) {
  volatile float* flag = y;
  if (blockIdx.x == 1) *flag = 1;
  while (*flag == 0) {
  }
}
ENTRY(wait_for_block)

__device__ float descend(const float* x, int depth) {
  volatile float here[64];
  here[depth % 64] = x[0];
  return depth ? descend(x, depth - 1) + here[depth % 64] : 0;
}
__global__ void recursion_kernel(ARGUMENTS) { y[0] = descend(x, n); }
ENTRY(recursion)

__global__ void heap_kernel(ARGUMENTS) { *reinterpret_cast<void**>(y) = malloc(n); }
ENTRY(heap)

__device__ float store_and_forget(float* y) { y[0] = 1; }
__global__ void undefined_kernel(ARGUMENTS) {
  y[0] = int(x[0]);
  y[1] = (1u << n) - 1;
  if (n == 0) store_and_forget(y);
}
ENTRY(undefined)

__global__ void stale_cast_kernel(ARGUMENTS) {
  __shared__ float values[32];
  if (threadIdx.x < n) values[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = int(values[threadIdx.x]);
}
ENTRY(stale_cast)
