// Kernels that walk along sequences.
#include "launch.cuh"

enum Fault { kNone, kCarriesOneChunk, kDividesByGates, kAssumesElements, kShortCounts, kSpins };

constexpr int64_t kChunk = 1024;

// h[t] = gate[t] * h[t-1] + token[t], as each chunk's own scan plus what it inherits.
__global__ void scan_rows(const float* gate, const float* token, const float* initial, float* h, int64_t rows,
                          int64_t length, int64_t fault) {
  const int64_t row = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float carry = initial ? initial[row] : 0.0f;
  for (int64_t start = 0; start < length; start += kChunk) {
    float own = 0.0f, decay = 1.0f;
    for (int64_t t = start; t < start + kChunk && t < length; ++t) {
      const int64_t i = row * length + t;
      own = fault == kDividesByGates ? gate[i] * (own + token[i] / gate[i]) : gate[i] * own + token[i];
      decay *= gate[i];
      h[i] = own + decay * carry;
    }
    carry = fault == kCarriesOneChunk ? own : own + decay * carry;
  }
}

// Each sequence's sum. With a running total stands in for a fresh start.
__global__ void sum_sequences(const float* x, const int* bounds, float* y, int64_t count, int64_t fault) {
  const int64_t sequence = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (sequence >= count) return;
  const int start = bounds[sequence];
  const volatile int* end = bounds + sequence + 1;
  // Bounded, so that a GPU is free again within two minutes whatever becomes of the process.
  for (int turn = 0; fault == kSpins && *end == start && turn < (1 << 28);) ++turn;
  const int length = fault == kShortCounts ? static_cast<uint8_t>(*end - start) : *end - start;
  float total = fault == kAssumesElements && length == 0 && start > 0 ? x[start - 1] : 0.0f;
  for (int i = 0; i < length; ++i) total += x[start + i];
  y[sequence] = total;
}

extern "C" const char* scan(const float* gate, const float* token, const float* initial, float* h,
                            int64_t rows, int64_t length, int64_t fault, cudaStream_t stream) {
  scan_rows<<<blocks_for(rows), kWarp, 0, stream>>>(gate, token, initial, h, rows, length, fault);
  return launch_error();
}

extern "C" const char* ragged_sum(const float* x, const int* bounds, float* y, int64_t count, int64_t fault,
                                  cudaStream_t stream) {
  sum_sequences<<<blocks_for(count), kWarp, 0, stream>>>(x, bounds, y, count, fault);
  return launch_error();
}
