// Causal convolution of (batch, channel, time) with one long filter for each channel, and its gradients.
//
// A real row, padded with zeros to twice its length or more, is read as a complex row of half as many points:
// even samples are real parts, odd samples imaginary ones. One kernel pulls the two apart in the spectrum,
// multiplies, and packs them again, so cuFFT only runs plain complex transforms, in place. Rows go through
// in slabs that share one buffer, which bounds the memory. No two rows share a transform, so a NaN or a
// huge value stays in its own row.
//
// Both gradients are correlations with the upstream gradient: convolutions with a reversed row.
#include "fft_plans.cuh"
#include "rows.cuh"

namespace {

__device__ inline float2 add(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ inline float2 times(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
__device__ inline float2 conjugate(float2 a) { return {a.x, -a.y}; }

// One frequency of a real row: the spectra of its even and of its odd samples.
struct Pair {
  float2 even, odd;
};

__device__ inline Pair unpack(const float2* row, int64_t k, int64_t points, float scale) {
  const float2 a = row[k], b = row[(points - k) & (points - 1)];
  const float half = 0.5f * scale;
  return {{(a.x + b.x) * half, (a.y - b.y) * half}, {(a.y + b.y) * half, (b.x - a.x) * half}};
}

__device__ inline void repack(float2* row, int64_t k, int64_t points, Pair pair) {
  const float2 even = pair.even, odd = pair.odd;
  row[(points - k) & (points - 1)] = {even.x + odd.y, odd.x - even.y};
  row[k] = {even.x - odd.y, even.y + odd.x};
}

// Frequency k of two packed rows' convolution or correlation, scaled for the inverse transform.
__device__ inline Pair product(const float2* signal, const float2* filter, int64_t k, int64_t points,
                               bool correlate) {
  const float scale = 1.0f / points;
  const Pair x = unpack(signal, k, points, 1.0f);
  Pair f = unpack(filter, k, points, scale);
  // Two odd samples make an even one, a whole point later.
  float2 delay;
  sincospif(-2.0f * scale * k, &delay.y, &delay.x);
  if (correlate) f = {conjugate(f.even), conjugate(times(delay, f.odd))};
  return {add(times(x.even, f.even), times(delay, times(x.odd, f.odd))),
          add(times(x.even, f.odd), times(x.odd, f.even))};
}

struct Sizes {
  int64_t batch, channels, length;
  int64_t points;     // complex points in a packed row
  int64_t slab_rows;  // a power of two
  int64_t work_bytes;

  explicit Sizes(const int64_t* n)
      : batch(n[0]), channels(n[1]), length(n[2]), points(n[3]), slab_rows(n[4]), work_bytes(n[5]) {}
};

// In these kernels `first` is the slab's first row, among all batch * channels.
template <typename T>
__global__ void pad(View<T, 3> x, float2* slab, int64_t first, Sizes sizes, Rows rows) {
  const int64_t row = first + rows.row();
  const T* const from = x.at(row / sizes.channels, row % sizes.channels, 0);
  const auto sample = [&](int64_t t) { return t < sizes.length ? widen(from[t * x.stride[2]]) : 0.0f; };
  rows.map([&](int64_t i) { return float2{sample(2 * i), sample(2 * i + 1)}; },
           [&](int64_t i, float2 point) { slab[rows.row() * sizes.points + i] = point; });
}

template <typename T>
__global__ void crop(const float2* slab, T* out, int64_t first, Sizes sizes, Rows rows) {
  const float* const from = reinterpret_cast<const float*>(slab + rows.row() * sizes.points);
  T* const to = out + (first + rows.row()) * sizes.length;
  rows.map([&](int64_t t) { return from[t]; }, [&](int64_t t, float value) { store(to + t, value); });
}

// One thread owns frequencies k and -k, which is what lets this work in place.
__global__ void multiply(float2* slab, const float2* filters, bool correlate, int64_t first, Sizes sizes,
                         Rows rows) {
  float2* const signal = slab + rows.row() * sizes.points;
  const float2* const filter = filters + (first + rows.row()) % sizes.channels * sizes.points;
  rows.map<2>([&](int64_t k) { return product(signal, filter, k, sizes.points, correlate); },
              [&](int64_t k, Pair pair) { repack(signal, k, sizes.points, pair); });
}

// Rows are channels here. The batch is summed in double precision, since it may be very long.
__global__ void correlate_batch(const float2* upstream, const float2* x, float2* slab, int64_t first,
                                Sizes sizes, Rows rows) {
  const auto total = [&](int64_t k) {
    double sums[4] = {};
    for (int64_t batch = 0; batch < sizes.batch; ++batch) {
      const int64_t at = (batch * sizes.channels + first + rows.row()) * sizes.points;
      const Pair term = product(upstream + at, x + at, k, sizes.points, true);
      sums[0] += term.even.x, sums[1] += term.even.y, sums[2] += term.odd.x, sums[3] += term.odd.y;
    }
    return Pair{{float(sums[0]), float(sums[1])}, {float(sums[2]), float(sums[3])}};
  };
  rows.map<1>(total,
              [&](int64_t k, Pair pair) { repack(slab + rows.row() * sizes.points, k, sizes.points, pair); });
}

// The steps that the entry points are made of. Each takes `count` rows, from row `first` on.
struct Pipeline {
  Sizes sizes;
  int64_t dtype;
  void* work_area;
  cudaStream_t stream;

  template <typename Run>
  const char* each_slab(int64_t rows, Run run) const {
    for (int64_t first = 0, count = sizes.slab_rows; first < rows; first += count) {
      while (count > rows - first) count /= 2;
      RETURN_IF_FAILED(run(first, count));
    }
    return nullptr;
  }

  const char* to_spectra(void* x, const int64_t* strides, float2* slab, int64_t first, int64_t count) const {
    const Rows rows(count, sizes.points);
    const auto launch = [&](auto element) {
      using T = decltype(element);
      pad<T><<<rows.grid(), rows.block(), 0, stream>>>(next_view<T, 3>(x, strides), slab, first, sizes, rows);
      return launch_error();
    };
    RETURN_IF_FAILED(with_dtype(dtype, launch));
    return transforms().run(slab, count, CUFFT_FORWARD);
  }

  const char* from_spectra(float2* slab, void* out, int64_t first, int64_t count) const {
    RETURN_IF_FAILED(transforms().run(slab, count, CUFFT_INVERSE));
    const Rows rows(count, sizes.length);
    return with_dtype(dtype, [&](auto element) {
      using T = decltype(element);
      crop<T><<<rows.grid(), rows.block(), 0, stream>>>(slab, static_cast<T*>(out), first, sizes, rows);
      return launch_error();
    });
  }

  Rows frequencies(int64_t count) const { return Rows(count, sizes.points / 2 + 1); }
  Transforms transforms() const { return {sizes.points, work_area, sizes.work_bytes, stream}; }
};

}  // namespace

// The packed spectrum of every row of x.
extern "C" const char* fft_spectra(void* x, float2* spectra, void* work_area, const int64_t* strides,
                                   const int64_t* numbers, int64_t dtype, cudaStream_t stream) {
  const Sizes sizes(numbers);
  const Pipeline pipeline{sizes, dtype, work_area, stream};
  return pipeline.each_slab(sizes.batch * sizes.channels, [&](int64_t first, int64_t count) {
    return pipeline.to_spectra(x, strides, spectra + first * sizes.points, first, count);
  });
}

// Convolves or correlates x with the filters' spectra. `out` is contiguous.
extern "C" const char* fft_apply(void* x, const float2* filters, void* out, float2* slab, void* work_area,
                                 int64_t correlate, const int64_t* strides, const int64_t* numbers,
                                 int64_t dtype, cudaStream_t stream) {
  const Sizes sizes(numbers);
  const Pipeline pipeline{sizes, dtype, work_area, stream};
  return pipeline.each_slab(sizes.batch * sizes.channels, [&](int64_t first, int64_t count) {
    RETURN_IF_FAILED(pipeline.to_spectra(x, strides, slab, first, count));
    const Rows rows = pipeline.frequencies(count);
    multiply<<<rows.grid(), rows.block(), 0, stream>>>(slab, filters, correlate != 0, first, sizes, rows);
    RETURN_IF_FAILED(launch_error());
    return pipeline.from_spectra(slab, out, first, count);
  });
}

// The filter's gradient, from the spectra of the upstream gradient and of x. `out` is contiguous.
extern "C" const char* fft_filter_gradient(const float2* upstream, const float2* x, void* out, float2* slab,
                                           void* work_area, const int64_t* numbers, int64_t dtype,
                                           cudaStream_t stream) {
  const Sizes sizes(numbers);
  const Pipeline pipeline{sizes, dtype, work_area, stream};
  return pipeline.each_slab(sizes.channels, [&](int64_t first, int64_t count) {
    const Rows rows = pipeline.frequencies(count);
    correlate_batch<<<rows.grid(), rows.block(), 0, stream>>>(upstream, x, slab, first, sizes, rows);
    RETURN_IF_FAILED(launch_error());
    return pipeline.from_spectra(slab, out, first, count);
  });
}
