// Small kernels with one fault each, on request.
#include <cuda_runtime.h>

#include <cstdint>

__global__ void copy_kernel(const float* from, float* to, int64_t count, int64_t shift) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < count) to[i] = from[i + shift];
}

__global__ void rotate_kernel(float* values, bool with_barrier) {
  __shared__ float staged[64];
  staged[threadIdx.x] = values[threadIdx.x];
  if (with_barrier) __syncthreads();
  values[threadIdx.x] = staged[(threadIdx.x + 32) % 64];
}

extern "C" const char* copy(const float* from, float* to, int64_t count, int64_t shift,
                            cudaStream_t stream) {
  copy_kernel<<<(count + 255) / 256, 256, 0, stream>>>(from, to, count, shift);
  return nullptr;
}

extern "C" const char* checked_copy(const float* from, float* to, int64_t count,
                                    cudaStream_t stream) {
  copy(from, to, count, 0, stream);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

extern "C" const char* copy_on_default_stream(const float* from, float* to, int64_t count,
                                              cudaStream_t) {
  return copy(from, to, count, 0, nullptr);
}

extern "C" const char* rotate(float* values, int64_t with_barrier, cudaStream_t stream) {
  rotate_kernel<<<1, 64, 0, stream>>>(values, with_barrier);
  return nullptr;
}

__global__ void spill_kernel(float* values) {
  volatile float own[2048];
  for (int i = 0; i < 2048; ++i) own[i] = values[0] + i;
  values[0] = own[int(values[0])];
}

extern "C" const char* spill(float* values, cudaStream_t stream) {
  spill_kernel<<<1, 1, 0, stream>>>(values);
  return nullptr;
}
