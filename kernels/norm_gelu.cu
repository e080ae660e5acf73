// GELU(LayerNorm(x)) over each whole sample of (batch, channel, time): the first half of the conv block.
//
// The variance comes from one pass. The sums are of distances from the sample's first element, in double
// precision, so neither a large mean nor an outlier cancels the spread. The mean stays in two parts for the
// same reason. The result is laid out for the convolution: (channel / 4, batch, time) of float4, with zeros
// after the last channel.
#include "rows.cuh"

namespace {

constexpr int kThreads = 256;
constexpr int kPerThread = 16;  // elements that are worth a thread

using Sum = double;

struct Moments {
  Sum first, second;
};

struct Statistics {
  float mean, mean_rest, inverse_std;
};

struct Sizes {
  int64_t batch, channels, length;
};

template <typename T>
__device__ Sum pivot(const View<T, 3>& x, int64_t sample) {
  return x(sample, 0, 0);
}

// The grid is (samples, parts of the channels, parts of time). A block's size is a power of two.
template <typename T>
__global__ void __launch_bounds__(kThreads) sum_parts(View<T, 3> x, Moments* parts, Sizes sizes) {
  __shared__ Moments tree[kThreads];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  for (int64_t sample = blockIdx.x; sample < sizes.batch; sample += gridDim.x) {
    const Sum origin = pivot(x, sample);
    Moments sums{0, 0};
    for (int64_t c = blockIdx.y * blockDim.y + threadIdx.y; c < sizes.channels; c += gridDim.y * blockDim.y) {
      const T* const row = x.at(sample, c, 0);
#pragma unroll 4
      for (int64_t t = blockIdx.z * blockDim.x + threadIdx.x; t < sizes.length; t += gridDim.z * blockDim.x) {
        const Sum distance = widen(row[t * x.stride[2]]) - origin;
        sums = {sums.first + distance, sums.second + distance * distance};
      }
    }
    tree[thread] = sums;
    __syncthreads();
    for (int half = blockDim.x * blockDim.y / 2; half > 0; half /= 2) {
      if (thread < half) {
        sums = {sums.first + tree[thread + half].first, sums.second + tree[thread + half].second};
        tree[thread] = sums;
      }
      __syncthreads();
    }
    if (thread == 0) parts[(sample * gridDim.y + blockIdx.y) * gridDim.z + blockIdx.z] = sums;
  }
}

template <typename T>
__global__ void finish_statistics(View<T, 3> x, const Moments* parts, int count, double epsilon,
                                  Statistics* statistics, Sizes sizes) {
  const int64_t sample = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (sample >= sizes.batch) return;
  Moments sums{0, 0};
  for (int part = 0; part < count; ++part) {
    sums.first += parts[sample * count + part].first;
    sums.second += parts[sample * count + part].second;
  }
  const Sum elements = sizes.channels * sizes.length, shift = sums.first / elements;
  const Sum variance = sums.second / elements - shift * shift, mean = pivot(x, sample) + shift;
  statistics[sample] = {float(mean), float(mean - float(mean)), float(1 / sqrt(variance + epsilon))};
}

// erfc keeps the negative tail accurate, where 1 + erf would cancel.
__device__ inline float gelu(float z) { return 0.5f * z * erfcf(z * -0.70710678f); }

// A row is four channels of one sample. Rows run over the batch first, so that neighbouring blocks find the
// same weights in the cache.
template <typename T>
__global__ void activate(View<T, 3> x, View<T, 2> weight, View<T, 2> bias, const Statistics* statistics,
                         float4* out, Sizes sizes, Rows rows) {
  if (rows.row() >= rows.count) return;
  const int64_t first = rows.row() / sizes.batch * 4, sample = rows.row() % sizes.batch;
  const Statistics s = statistics[sample];
  const auto normalize = [&](int64_t channel, int64_t t) {
    const int64_t c = min(channel, sizes.channels - 1);
    const float z = fmaf((x(sample, c, t) - s.mean - s.mean_rest) * s.inverse_std, weight(c, t), bias(c, t));
    return channel < sizes.channels ? z : 0.0f;
  };
  rows.map<1>(
      [&](int64_t t) {
        return float4{normalize(first, t), normalize(first + 1, t), normalize(first + 2, t),
                      normalize(first + 3, t)};
      },
      [&](int64_t t, float4 z) {
        out[rows.row() * sizes.length + t] = {gelu(z.x), gelu(z.y), gelu(z.z), gelu(z.w)};
      });
}

}  // namespace

// `parts` has room for `max_parts` Moments a sample, and `statistics` for one Statistics.
extern "C" const char* norm_gelu(void* x, void* weight, void* bias, float4* out, void* parts,
                                 void* statistics, const int64_t* strides, const int64_t* shape,
                                 int64_t max_parts, double epsilon, int64_t dtype, cudaStream_t stream) {
  const Sizes sizes{shape[0], shape[1], shape[2]};
  const int threads =
      at_most(next_power_of_two(ceil_div(sizes.channels * sizes.length, kPerThread)), kThreads);
  const int along = at_most(next_power_of_two(sizes.length), threads);
  const dim3 block(along, threads / along);
  const int channel_parts = at_most(ceil_div(sizes.channels, block.y), max_parts);
  const int time_parts = at_most(ceil_div(sizes.length, block.x), max_parts / channel_parts);
  const dim3 grid(at_most(sizes.batch, kMaxBlocks), channel_parts, time_parts);
  const Rows rows(ceil_div(sizes.channels, 4) * sizes.batch, sizes.length);
  auto* const moments = static_cast<Moments*>(parts);
  auto* const finished = static_cast<Statistics*>(statistics);
  return with_dtype(dtype, [&](auto element) {
    using T = decltype(element);
    const auto input = next_view<T, 3>(x, strides);
    const auto scale = next_view<T, 2>(weight, strides), shift = next_view<T, 2>(bias, strides);
    sum_parts<T><<<grid, block, 0, stream>>>(input, moments, sizes);
    RETURN_IF_FAILED(launch_error());
    finish_statistics<T><<<ceil_div(sizes.batch, kThreads), at_most(sizes.batch, kThreads), 0, stream>>>(
        input, moments, channel_parts * time_parts, epsilon, finished, sizes);
    RETURN_IF_FAILED(launch_error());
    activate<T><<<rows.grid(), rows.block(), 0, stream>>>(input, scale, shift, finished, out, sizes, rows);
    return launch_error();
  });
}
