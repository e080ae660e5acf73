// Linear attention over (batch, time, head, width), with a memory that decays by value channel:
//
//     memory[i][j] = gate[t][j] * memory[i][j] + k[t][i] * v[t][j]
//     out[t][j]    = sum over i of q[t][i] * memory[i][j]
//
// Every cell of the memory is a linear scan, and the cells of a column share their gates. A block owns a few
// columns of one head, and splits each tile of time into segments that run side by side:
//   1. each segment finds what it adds to a memory of zeros, and how much of an older memory it keeps;
//   2. a short walk over the segments turns that into the memory that enters each one;
//   3. each segment runs again from there, and answers its queries.
// Gates are only ever multiplied, never divided or put through a logarithm, so 0 and 1 are exact.
#include "common.cuh"

namespace {

constexpr int kColumns = 4;    // columns of the memory in a block
constexpr int kSegments = 32;  // segments in a tile, if shared memory allows
constexpr int kSteps = 4;      // steps in a segment
constexpr int kThreads = kColumns * kSegments;
constexpr int kSharedFloats = 48 * 1024 / sizeof(float);

struct Sizes {
  int64_t batch, length, heads;
  int width;
};

// The memory of one segment. The odd pitch spreads the segments of a warp over the banks.
__host__ __device__ inline int segment_floats(int width) { return (width | 1) * kColumns; }

template <typename T>
__device__ void attend(const View<T, 4>& q, const View<T, 4>& k, const View<T, 4>& v, const View<T, 4>& gate,
                       const View<T, 4>& out, const Sizes& sizes, int64_t batch, int64_t head) {
  extern __shared__ float4 shared[];
  const int segments = blockDim.y, segment = threadIdx.y, pitch = segment_floats(sizes.width);
  float* const memory = reinterpret_cast<float*>(shared) + threadIdx.x;  // [segment][row][column]
  float* const carried = memory + segments * pitch;                      // [row][column]
  float* const kept = carried + pitch;                                   // [segment][column]
  float* const own = memory + segment * pitch;

  // Threads past an edge repeat the last column or step. Nothing that is stored depends on them.
  const int column = blockIdx.y * kColumns + threadIdx.x, j = min(column, sizes.width - 1);
  for (int64_t start = 0; start < sizes.length; start += segments * kSteps) {
    const int64_t first = start + segment * kSteps;
    const T *keys[kSteps], *queries[kSteps];
    float gates[kSteps], values[kSteps], keeps = 1.0f;
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
      const int64_t t = min(first + s, sizes.length - 1);
      keys[s] = k.at(batch, t, head, 0);
      queries[s] = q.at(batch, t, head, 0);
      gates[s] = gate(batch, t, head, j);
      values[s] = v(batch, t, head, j);
      keeps *= gates[s];
    }

#pragma unroll 8
    for (int i = 0; i < sizes.width; ++i) {
      float cell = 0.0f;
#pragma unroll
      for (int s = 0; s < kSteps; ++s)
        cell = fmaf(gates[s], cell, widen(keys[s][i * k.stride[3]]) * values[s]);
      own[i * kColumns] = cell;
    }
    kept[segment * kColumns] = keeps;
    __syncthreads();

    for (int i = segment; i < sizes.width; i += segments) {
      float cell = start > 0 ? carried[i * kColumns] : 0.0f;
      for (int other = 0; other < segments; ++other) {
        float& slot = memory[other * pitch + i * kColumns];
        const float added = slot;
        slot = cell;
        cell = fmaf(kept[other * kColumns], cell, added);
      }
      carried[i * kColumns] = cell;
    }
    __syncthreads();

    float answers[kSteps] = {};
#pragma unroll 8
    for (int i = 0; i < sizes.width; ++i) {
      float cell = own[i * kColumns];
#pragma unroll
      for (int s = 0; s < kSteps; ++s) {
        cell = fmaf(gates[s], cell, widen(keys[s][i * k.stride[3]]) * values[s]);
        answers[s] = fmaf(widen(queries[s][i * q.stride[3]]), cell, answers[s]);
      }
    }
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
      if (column < sizes.width && first + s < sizes.length)
        store(out.at(batch, first + s, head, j), answers[s]);
    }
  }
}

template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    forward(View<T, 4> q, View<T, 4> k, View<T, 4> v, View<T, 4> gate, View<T, 4> out, Sizes sizes) {
  for (int64_t pair = blockIdx.x; pair < sizes.batch * sizes.heads; pair += gridDim.x) {
    attend(q, k, v, gate, out, sizes, pair / sizes.heads, pair % sizes.heads);
  }
}

}  // namespace

// `layout` is the shape, then the strides. Each further argument would cost Python a noticeable share of the
// call.
extern "C" const char* gated_delta_attention(void* q, void* k, void* v, void* gate, void* out,
                                             const int64_t* layout, int64_t dtype, cudaStream_t stream) {
  const int64_t *shape = layout, *strides = layout + 4;
  const Sizes sizes{shape[0], shape[1], shape[2], static_cast<int>(shape[3])};
  const int pitch = segment_floats(sizes.width);
  const int affordable = std::min(kSegments, (kSharedFloats - pitch) / (pitch + kColumns));
  const int segments = at_most(ceil_div(sizes.length, kSteps), affordable);
  const size_t bytes = (segments * (pitch + kColumns) + pitch) * sizeof(float);
  const dim3 grid(at_most(sizes.batch * sizes.heads, kMaxBlocks), ceil_div(sizes.width, kColumns));
  const dim3 block(std::min(sizes.width, kColumns), segments);
  return with_dtype(dtype, [&](auto element) {
    using T = decltype(element);
    const auto queries = next_view<T, 4>(q, strides), keys = next_view<T, 4>(k, strides);
    const auto values = next_view<T, 4>(v, strides), gates = next_view<T, 4>(gate, strides);
    const auto answers = next_view<T, 4>(out, strides);
    forward<T><<<grid, block, bytes, stream>>>(queries, keys, values, gates, answers, sizes);
    return launch_error();
  });
}
