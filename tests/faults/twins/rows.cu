// Reductions over the rows of a contiguous matrix.
#include "launch.cuh"

enum Fault {
  kNone,
  kNoMaximum,
  kMaximumFromZero,
  kOnePassVariance,
  kSquaresInHalf,
  kNoBarrier,
  kClearsTooSoon,
  kLosesUpdates
};

__global__ void softmax_rows(const float* x, float* y, int64_t rows, int64_t cols, int64_t fault) {
  const int64_t row = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  x += row * cols, y += row * cols;
  float top = fault == kNone ? -INFINITY : 0.0f, total = 0.0f;
  for (int64_t col = 0; col < cols && fault != kNoMaximum; ++col) top = fmaxf(top, x[col]);
  for (int64_t col = 0; col < cols; ++col) total += expf(x[col] - top);
  for (int64_t col = 0; col < cols; ++col) y[col] = expf(x[col] - top) / total;
}

__global__ void variance_rows(const float* x, float* y, int64_t rows, int64_t cols, int64_t fault) {
  const int64_t row = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  x += row * cols;
  double total = 0.0;
  for (int64_t col = 0; col < cols; ++col) total += x[col];
  const float mean = total / cols, centre = fault == kOnePassVariance ? 0.0f : mean;
  float squares = 0.0f;
  for (int64_t col = 0; col < cols; ++col) squares += (x[col] - centre) * (x[col] - centre);
  y[row] = squares / cols - (mean - centre) * (mean - centre);
}

template <typename T>
__global__ void rms_rows(const T* x, T* y, int64_t rows, int64_t cols, int64_t fault) {
  const int64_t row = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float squares = 0.0f;
  for (int64_t col = 0; col < cols; ++col) {
    const float value = static_cast<float>(x[row * cols + col]), square = value * value;
    squares += fault == kSquaresInHalf ? static_cast<float>(T(square)) : square;
  }
  y[row] = T(sqrtf(squares / cols + 1.0f));
}

// The last warp has the most to do, so on a GPU too the first reads its share before it is there.
__global__ void sum_rows(const float* x, float* y, int64_t cols, int64_t fault) {
  __shared__ float shares[2 * kWarp];
  float share = 0.0f;
  const int64_t first = threadIdx.x, step = first < kWarp ? cols : kWarp;
  for (int64_t col = first; col < cols; col += step) share += x[blockIdx.x * cols + col];
  const bool adds_later = fault == kLosesUpdates && threadIdx.x % kWarp == 0;
  shares[threadIdx.x] = adds_later ? 0.0f : share;
  if (fault != kNoBarrier) __syncthreads();
  volatile float* const seen = shares;
  if (threadIdx.x == 0) {
    float total = 0.0f;
    for (int64_t i = 0; i < 2 * kWarp && i < cols; ++i) total += seen[i];
    y[blockIdx.x] = total;
  }
  if (fault == kLosesUpdates) __syncthreads();
  if (adds_later) y[blockIdx.x] += share;
  // As if to make room for a second reduction, while the first is still being read.
  if (fault == kClearsTooSoon && threadIdx.x >= kWarp) seen[threadIdx.x] = 0.0f;
}

extern "C" const char* softmax(const float* x, float* y, int64_t rows, int64_t cols, int64_t fault,
                               cudaStream_t stream) {
  softmax_rows<<<blocks_for(rows), kWarp, 0, stream>>>(x, y, rows, cols, fault);
  return launch_error();
}

extern "C" const char* variance(const float* x, float* y, int64_t rows, int64_t cols, int64_t fault,
                                cudaStream_t stream) {
  variance_rows<<<blocks_for(rows), kWarp, 0, stream>>>(x, y, rows, cols, fault);
  return launch_error();
}

extern "C" const char* rms(const float* x, float* y, int64_t rows, int64_t cols, int64_t fault,
                           cudaStream_t stream) {
  rms_rows<<<blocks_for(rows), kWarp, 0, stream>>>(x, y, rows, cols, fault);
  return launch_error();
}

extern "C" const char* rms_half(const __half* x, __half* y, int64_t rows, int64_t cols, int64_t fault,
                                cudaStream_t stream) {
  rms_rows<<<blocks_for(rows), kWarp, 0, stream>>>(x, y, rows, cols, fault);
  return launch_error();
}

extern "C" const char* row_sum(const float* x, float* y, int64_t rows, int64_t cols, int64_t fault,
                               cudaStream_t stream) {
  sum_rows<<<rows, 2 * kWarp, 0, stream>>>(x, y, cols, fault);
  return launch_error();
}
