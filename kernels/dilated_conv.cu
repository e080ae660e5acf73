// out = x + bias + a dilated convolution of three taps: the second half of the conv block.
//
// This is one matrix product. Its rows are output channels, its columns are (batch, time) pairs, and it sums
// over (input channel, tap). The right-hand matrix is never built: a tap is the same row of activations,
// shifted by the dilation, with zeros where the shift leaves the sample. A block computes one tile, in
// registers. It reads a few channels at a time into shared memory, while it multiplies the previous few.
#include "common.cuh"

namespace {

constexpr int kTaps = 3;
constexpr int kStageChannels = 4;  // input channels in shared memory at once: one float4 of activations
constexpr int kDepth = kStageChannels * kTaps;

// Threads form a grid of Across by Down, and each holds Wide by Tall blocks of 4 by 4 results.
template <int Across, int Down, int Wide, int Tall>
struct Tiling {
  static constexpr int kAcross = Across, kDown = Down, kWide = Wide, kTall = Tall, kThreads = Across * Down;
  static constexpr int kM = 4 * Tall, kN = 4 * Wide, kRows = Down * kM, kColumns = Across * kN;
  static_assert(kThreads == kColumns, "each thread fetches one column of activations");

  // Four neighbouring threads form a square. Pairs of them then read the same float4, which halves its cost.
  __device__ static int across() { return threadIdx.x / 2 % Across; }
  __device__ static int down() { return threadIdx.x / (2 * Across) * 2 + threadIdx.x % 2; }
};
using Large = Tiling<16, 8, 2, 4>;  // 128 by 128
using Small = Tiling<8, 4, 1, 1>;   // 16 by 32, where a large tile would be mostly padding

struct Sizes {
  int64_t channels, length, columns, dilation;
  int stages, row_tiles;
};

// Lays the weights out as (row tile, input channel, tap, row), padded with zeros: a stage is then one run.
__global__ void pack(AnyView<3> weight, float* packed, int tile_rows, Sizes sizes) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x,
                depth = int64_t{sizes.stages} * kDepth;
  const int64_t line = index / tile_rows, row = line / depth * tile_rows + index % tile_rows;
  const int64_t channel = line % depth / kTaps, tap = line % kTaps;
  packed[index] = row < sizes.channels && channel < sizes.channels ? weight(row, channel, tap) : 0.0f;
}

// Carries one thread's share of a stage from global memory, through registers, to shared memory.
template <typename Tile>
struct Fetcher {
  static constexpr int kQuads = kDepth * Tile::kRows / 4, kRounds = (kQuads - 1) / Tile::kThreads + 1;

  const float4* weights;
  const float4* activations;
  bool inside[kTaps];
  float4 held_weights[kRounds], held_activations[kTaps];

  __device__ Fetcher(const float4* tile_weights, const float4* all, int64_t column, const Sizes& sizes)
      : weights(tile_weights + threadIdx.x), activations(all + column) {
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const int64_t t = column % sizes.length + (tap - 1) * sizes.dilation;
      inside[tap] = column < sizes.columns && t >= 0 && t < sizes.length;
    }
  }

  __device__ static bool holds(int round) {
    return kQuads % Tile::kThreads == 0 || round * Tile::kThreads + threadIdx.x < kQuads;
  }

  __device__ void fetch(int stage, const Sizes& sizes) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (holds(round)) held_weights[round] = weights[int64_t{stage} * kQuads + round * Tile::kThreads];
    }
    const float4* const centre = activations + stage * sizes.columns;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      held_activations[tap] =
          inside[tap] ? centre[(tap - 1) * sizes.dilation] : float4{0.0f, 0.0f, 0.0f, 0.0f};
    }
  }

  __device__ void deliver(float4* to_weights, float4* to_activations) const {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (holds(round)) to_weights[round * Tile::kThreads + threadIdx.x] = held_weights[round];
    }
    float* const to = reinterpret_cast<float*>(to_activations) + threadIdx.x;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const float4 held = held_activations[tap];
      const float channels[] = {held.x, held.y, held.z, held.w};
#pragma unroll
      for (int c = 0; c < kStageChannels; ++c) to[(c * kTaps + tap) * Tile::kColumns] = channels[c];
    }
  }
};

template <int Quads>
__device__ inline void read_quads(float (&values)[4 * Quads], const float4* from, int step) {
#pragma unroll
  for (int i = 0; i < Quads; ++i) {
    const float4 quad = from[i * step];
    float* const to = &values[4 * i];
    to[0] = quad.x, to[1] = quad.y, to[2] = quad.z, to[3] = quad.w;
  }
}

// Adds the bias and the residual. Results pass through shared memory, a row from each thread at a time, so
// that a thread stores only its own column: stores coalesce, and there is one division and little code.
template <typename Tile, typename T>
__device__ inline void write_tile(const float (&sums)[Tile::kM][Tile::kN], const View<T, 3>& x,
                                  const View<T, 1>& bias, T* out, int64_t first_row, int64_t column,
                                  const Sizes& sizes) {
  // A thread's results lie apart: storing them as float4s would tie their registers to clashing banks.
  __shared__ float lines[2][Tile::kDown][Tile::kN + 1][Tile::kAcross];
  const int quad = threadIdx.x / 4, own_n = quad / Tile::kAcross * 4 + threadIdx.x % 4;
  const int64_t inside = min(column, sizes.columns - 1), sample = inside / sizes.length,
                t = inside % sizes.length;
#pragma unroll 1
  for (int m = 0; m < Tile::kM; ++m) {
    const int64_t first = first_row + m / 4 * 4 * Tile::kDown + m % 4;
    float residuals[Tile::kDown], biases[Tile::kDown];
#pragma unroll
    for (int line = 0; line < Tile::kDown; ++line) {
      const int64_t row = min(first + 4 * line, sizes.channels - 1);
      residuals[line] = x(sample, row, t);
      biases[line] = bias(row);
    }
    // Registers can only be indexed by constants.
#pragma unroll
    for (int held = 0; held < Tile::kM; ++held) {
      if (held != m) continue;
#pragma unroll
      for (int n = 0; n < Tile::kN; ++n) lines[m % 2][Tile::down()][n][Tile::across()] = sums[held][n];
    }
    __syncthreads();
#pragma unroll
    for (int line = 0; line < Tile::kDown; ++line) {
      const int64_t row = first + 4 * line;
      const float sum = lines[m % 2][line][own_n][quad % Tile::kAcross];
      if (column < sizes.columns && row < sizes.channels) {
        store(out + (sample * sizes.channels + row) * sizes.length + t, sum + biases[line] + residuals[line]);
      }
    }
  }
}

template <typename T, typename Tile>
__global__ void __launch_bounds__(Tile::kThreads)
    convolve(const float4* packed, const float4* activations, View<T, 3> x, View<T, 1> bias, T* out,
             Sizes sizes) {
  constexpr int kM = Tile::kM, kN = Tile::kN;
  __shared__ float4 left[2][kDepth * Tile::kRows / 4], right[2][kDepth * Tile::kColumns / 4];
  const int across = Tile::across(), down = Tile::down();
  const int64_t row_tile = blockIdx.x % sizes.row_tiles;
  const int64_t column = int64_t{blockIdx.x / sizes.row_tiles} * Tile::kColumns + threadIdx.x;

  Fetcher<Tile> fetcher(packed + row_tile * sizes.stages * Fetcher<Tile>::kQuads, activations, column, sizes);
  fetcher.fetch(0, sizes);
  float sums[kM][kN] = {};
  for (int stage = 0; stage < sizes.stages; ++stage) {
    // Stages take turns with the two buffers, which saves a second barrier.
    const int turn = stage % 2;
    fetcher.deliver(left[turn], right[turn]);
    // The barrier keeps the compiler from moving these loads below the product that should hide them.
    if (stage + 1 < sizes.stages) fetcher.fetch(stage + 1, sizes);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      float a[kM], b[kN];
      read_quads<Tile::kTall>(a, &left[turn][k * Tile::kRows / 4 + down], Tile::kDown);
      read_quads<Tile::kWide>(b, &right[turn][k * Tile::kColumns / 4 + across], Tile::kAcross);
#pragma unroll
      for (int m = 0; m < kM; ++m) {
#pragma unroll
        for (int step = 0; step < kN; ++step) {
          const int n = m % 2 ? kN - 1 - step : step;  // back and forth, so one operand is always reused
          sums[m][n] = fmaf(a[m], b[n], sums[m][n]);
        }
      }
    }
  }

  write_tile<Tile>(sums, x, bias, out, row_tile * Tile::kRows, column, sizes);
}

template <typename T, typename Tile>
const char* launch(const float4* activations, View<T, 3> x, AnyView<3> weight, View<T, 1> bias, T* out,
                   float* packed, Sizes sizes, cudaStream_t stream) {
  sizes.stages = ceil_div(sizes.channels, kStageChannels);
  sizes.row_tiles = ceil_div(sizes.channels, Tile::kRows);
  pack<<<int64_t{sizes.row_tiles} * sizes.stages * kStageChannels, kTaps * Tile::kRows, 0, stream>>>(
      weight, packed, Tile::kRows, sizes);
  RETURN_IF_FAILED(launch_error());
  convolve<T, Tile><<<sizes.row_tiles * ceil_div(sizes.columns, Tile::kColumns), Tile::kThreads, 0, stream>>>(
      reinterpret_cast<const float4*>(packed), activations, x, bias, out, sizes);
  return launch_error();
}

}  // namespace

// `activations` comes from norm_gelu.cu, and `out` is contiguous. `packed` has room for the weights, with the
// output channels rounded up to a whole tile and the input channels to a whole stage.
extern "C" const char* dilated_conv(const float4* activations, void* x, void* weight, void* bias, void* out,
                                    float* packed, const int64_t* strides, const int64_t* shape,
                                    int64_t dilation, int64_t large_tiles, int64_t dtype,
                                    cudaStream_t stream) {
  const Sizes sizes{shape[1], shape[2], shape[0] * shape[2], std::min(dilation, shape[2])};
  return with_dtype(dtype, [&](auto element) {
    using T = decltype(element);
    const auto residual = next_view<T, 3>(x, strides);
    const AnyView<3> taps{next_view<char, 3>(weight, strides), dtype};
    const auto run = large_tiles ? launch<T, Large> : launch<T, Small>;
    return run(activations, residual, taps, next_view<T, 1>(bias, strides), static_cast<T*>(out), packed,
               sizes, stream);
  });
}
