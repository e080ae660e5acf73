// One block a row: its threads sum the squares together, then each scales its share of the row.
#include <cuda_runtime.h>

#include <cstdint>

constexpr int kThreads = 128;

__global__ void rms_norm_rows(const float* x, const float* weight, float* out, int64_t width) {
  __shared__ float sums[kThreads];
  const int64_t row = blockIdx.x * width;

  float sum = 0.0f;
  for (int64_t i = threadIdx.x; i < width; i += kThreads) sum += x[row + i] * x[row + i];
  sums[threadIdx.x] = sum;
  __syncthreads();

  for (int half = kThreads / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    __syncthreads();
  }

  const float scale = rsqrtf(sums[0] / width + 1e-6f);
  for (int64_t i = threadIdx.x; i < width; i += kThreads) out[row + i] = x[row + i] * scale * weight[i];
}

// Tensors come as pointers, ints as int64_t, and the current stream last. Returns null, or an error.
extern "C" const char* rms_norm(const float* x, const float* weight, float* out, int64_t rows, int64_t width,
                                cudaStream_t stream) {
  if (rows > INT32_MAX) return "rms_norm takes fewer than 2^31 rows";
  rms_norm_rows<<<rows, kThreads, 0, stream>>>(x, weight, out, width);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
