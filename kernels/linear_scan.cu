// h[t] = a[t] * h[t-1] + b[t] along the time axis of (batch, time, channel), and its gradients.
//
// A run of steps is itself one step, h -> gain * h + offset. So a block takes a tile of time, each thread
// folds one segment of it into such a pair, and the pairs tell every thread the state that enters its
// segment. The state that leaves the tile is carried to the next one. Each element is read once, a tile
// before it is needed, so the scan runs at nearly the speed of a copy.
//
// The gradient g[t] = a[t+1] * g[t+1] + upstream[t] is the same scan, backwards in time.
#include "common.cuh"

namespace {

constexpr int kColumns = 64;   // (batch, channel) pairs in a block
constexpr int kSegments = 16;  // segments in a tile
constexpr int kSteps = 8;      // steps in a segment
constexpr int kThreads = kColumns * kSegments;

struct Step {
  float gain, offset;
};

// One (batch, channel) pair of a tensor.
template <typename T>
struct Column {
  T* data;
  int64_t stride;

  __device__ Column(const View<T, 3>& view, int64_t batch, int64_t channel)
      : data(view.data ? view.at(batch, 0, channel) : nullptr), stride(view.stride[1]) {}
  __device__ float operator[](int64_t t) const { return widen(data[t * stride]); }
  __device__ void set(int64_t t, float value) const { store(data + t * stride, value); }
};

// Scans read(0), ..., read(length - 1), and hands each state to write(step, state). The whole block calls it.
template <typename Read, typename Write>
__device__ void scan(int64_t length, bool active, Read read, Write write) {
  // Tiles take turns with the two buffers, which saves a second barrier.
  __shared__ Step folded[2][kSegments][kColumns];
  const int segments = blockDim.y, segment = threadIdx.y, tile = segments * kSteps;
  const int64_t end = active ? length : 0;

  Step ahead[kSteps];
  const auto fetch = [&](int64_t first) {
#pragma unroll
    for (int i = 0; i < kSteps; ++i) ahead[i] = first + i < end ? read(first + i) : Step{1.0f, 0.0f};
  };
  fetch(segment * kSteps);

  float carry = 0.0f;
  int turn = 0;
  for (int64_t start = 0; start < length; start += tile, turn ^= 1) {
    const int64_t first = start + segment * kSteps;
    Step steps[kSteps], whole{1.0f, 0.0f};
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      steps[i] = ahead[i];
      whole = {steps[i].gain * whole.gain, fmaf(steps[i].gain, whole.offset, steps[i].offset)};
    }
    fetch(first + tile);
    folded[turn][segment][threadIdx.x] = whole;
    __syncthreads();

    float state = 0.0f;
    for (int other = 0; other < segments; ++other) {
      if (other == segment) state = carry;
      const Step step = folded[turn][other][threadIdx.x];
      carry = fmaf(step.gain, carry, step.offset);
    }
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      state = fmaf(steps[i].gain, state, steps[i].offset);
      if (first + i < end) write(first + i, state);
    }
  }
}

struct Sizes {
  int64_t columns, length, channels;

  explicit Sizes(const int64_t* shape) : columns(shape[0] * shape[2]), length(shape[1]), channels(shape[2]) {}
  dim3 grid() const { return dim3(ceil_div(columns, kColumns)); }
  dim3 block() const {
    return dim3(at_most(columns, kColumns), at_most(ceil_div(length, kSteps), kSegments));
  }
  __device__ int64_t column() const { return int64_t{blockIdx.x} * kColumns + threadIdx.x; }
};

template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    forward(View<T, 3> a, View<T, 3> b, View<T, 3> h, Sizes sizes) {
  const int64_t batch = sizes.column() / sizes.channels, channel = sizes.column() % sizes.channels;
  const Column<T> gates(a, batch, channel), inputs(b, batch, channel), states(h, batch, channel);
  scan(
      sizes.length, sizes.column() < sizes.columns, [&](int64_t t) { return Step{gates[t], inputs[t]}; },
      [&](int64_t t, float state) { states.set(t, state); });
}

template <typename T>
__global__ void __launch_bounds__(kThreads, 1) backward(View<T, 3> a, View<T, 3> h, View<T, 3> grad_h,
                                                        View<T, 3> grad_a, View<T, 3> grad_b, Sizes sizes) {
  const int64_t batch = sizes.column() / sizes.channels, channel = sizes.column() % sizes.channels;
  const Column<T> gates(a, batch, channel), states(h, batch, channel), upstream(grad_h, batch, channel);
  const Column<T> to_gates(grad_a, batch, channel), to_inputs(grad_b, batch, channel);
  const int64_t last = sizes.length - 1;
  scan(
      sizes.length, sizes.column() < sizes.columns,
      [&](int64_t step) { return Step{step > 0 ? gates[last - step + 1] : 0.0f, upstream[last - step]}; },
      [&](int64_t step, float gradient) {
        const int64_t t = last - step;
        if (to_gates.data) to_gates.set(t, gradient * (t > 0 ? states[t - 1] : 0.0f));
        if (to_inputs.data) to_inputs.set(t, gradient);
      });
}

}  // namespace

extern "C" const char* linear_scan_forward(void* a, void* b, void* h, const int64_t* strides,
                                           const int64_t* shape, int64_t dtype, cudaStream_t stream) {
  const Sizes sizes(shape);
  return with_dtype(dtype, [&](auto element) {
    using T = decltype(element);
    const auto gates = next_view<T, 3>(a, strides), inputs = next_view<T, 3>(b, strides);
    const auto states = next_view<T, 3>(h, strides);
    forward<T><<<sizes.grid(), sizes.block(), 0, stream>>>(gates, inputs, states, sizes);
    return launch_error();
  });
}

// Either gradient may be null.
extern "C" const char* linear_scan_backward(void* a, void* h, void* grad_h, void* grad_a, void* grad_b,
                                            const int64_t* strides, const int64_t* shape, int64_t dtype,
                                            cudaStream_t stream) {
  const Sizes sizes(shape);
  return with_dtype(dtype, [&](auto element) {
    using T = decltype(element);
    const auto gates = next_view<T, 3>(a, strides), states = next_view<T, 3>(h, strides);
    const auto upstream = next_view<T, 3>(grad_h, strides);
    const auto to_gates = next_view<T, 3>(grad_a, strides), to_inputs = next_view<T, 3>(grad_b, strides);
    backward<T>
        <<<sizes.grid(), sizes.block(), 0, stream>>>(gates, states, upstream, to_gates, to_inputs, sizes);
    return launch_error();
  });
}
