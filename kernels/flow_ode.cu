// Euler's method for dx/dt = MLP(x, t), with every step of a sample inside one block.
//
// A step is three small matrix-vector products in a row, so the cost of launching them would dwarf the work.
// Here the state and the activations never leave shared memory, and the weights stream from the L2 cache.
// They are first packed as float32, transposed, so that a thread reads four neurons' weights in one load.
// The threads that share those neurons each take a slice of the inputs, and add up their parts afterwards.
#include "common.cuh"

namespace {

constexpr int kMaxDim = 256;
constexpr int kMaxHidden = 4 * kMaxDim;
constexpr int kThreads = 1024;
constexpr int kMaxSlices = 16;
constexpr int kLayers = 3;

// Packed as (inputs + 1) rows of `quads` float4s. The last row is the bias, and spare neurons are zeros.
struct Layer {
  float4* packed;
  int inputs, outputs, quads;

  __host__ __device__ int floats() const { return (inputs + 1) * quads * 4; }
};

struct Network {
  Layer layers[kLayers];
};

struct Parameters {
  AnyView<2> weights[kLayers];
  AnyView<1> biases[kLayers];
};

__global__ void pack(Parameters parameters, Network network) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll
  for (int n = 0; n < kLayers; ++n) {
    const Layer layer = network.layers[n];
    if (index >= layer.floats()) continue;
    const int input = index / (4 * layer.quads), output = index % (4 * layer.quads);
    float value = 0.0f;
    if (output < layer.outputs) {
      value = input < layer.inputs ? parameters.weights[n](output, input) : parameters.biases[n](output);
    }
    reinterpret_cast<float*>(layer.packed)[index] = value;
  }
}

// Calls finish(neuron, sum) for each output of the layer. It may overwrite `in`. The whole block calls this.
template <typename Finish>
__device__ void apply(const Layer& layer, const float* in, float4* parts, Finish finish) {
  const int thread = threadIdx.x, threads = blockDim.x;
  const int slices = min(threads / layer.quads, kMaxSlices), slice = thread / layer.quads;
  if (slice < slices) {
    const float4* const weights = layer.packed + thread % layer.quads;
    float4 sum = slice == 0 ? weights[layer.inputs * layer.quads] : float4{0.0f, 0.0f, 0.0f, 0.0f};
#pragma unroll 4
    for (int i = slice; i < layer.inputs; i += slices) {
      const float4 w = weights[i * layer.quads];
      const float value = in[i];
      sum = {fmaf(w.x, value, sum.x), fmaf(w.y, value, sum.y), fmaf(w.z, value, sum.z),
             fmaf(w.w, value, sum.w)};
    }
    parts[thread] = sum;
  }
  __syncthreads();
  for (int neuron = thread; neuron < layer.outputs; neuron += threads) {
    float sum = 0.0f;
    for (int s = 0; s < slices; ++s) sum += reinterpret_cast<const float*>(parts + s * layer.quads)[neuron];
    finish(neuron, sum);
  }
  __syncthreads();
}

__device__ inline float silu(float x) { return x / (1.0f + expf(-x)); }

// A block has at least `dim` threads.
template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    integrate(View<T, 2> x0, T* out, AnyView<1> step_size, Network network, int64_t batch, int64_t steps) {
  __shared__ float state[kMaxDim + 1];  // x, then t
  __shared__ float hidden[kMaxHidden];
  __shared__ float4 parts[kThreads];
  const int thread = threadIdx.x, dim = network.layers[2].outputs;
  const float dt = step_size(0);
  const auto activate = [&](int neuron, float sum) { hidden[neuron] = silu(sum); };

  for (int64_t sample = blockIdx.x; sample < batch; sample += gridDim.x) {
    if (thread < dim) state[thread] = x0(sample, thread);
    for (int64_t step = 0; step < steps; ++step) {
      if (thread == 0) state[dim] = (step + 0.5f) / steps;
      __syncthreads();
      apply(network.layers[0], state, parts, activate);
      apply(network.layers[1], hidden, parts, activate);
      apply(network.layers[2], hidden, parts,
            [&](int i, float speed) { state[i] = fmaf(dt, speed, state[i]); });
    }
    if (thread < dim) store(out + sample * dim + thread, state[thread]);
  }
}

}  // namespace

// `out` is contiguous. `packed` has room for the three layers.
extern "C" const char* flow_ode(void* x0, void* w0, void* b0, void* w1, void* b1, void* w2, void* b2,
                                void* dt, void* out, float4* packed, const int64_t* strides, int64_t batch,
                                int64_t dim, int64_t steps, int64_t dtype, int64_t dt_dtype,
                                cudaStream_t stream) {
  if (dim > kMaxDim) return "dim is too large";
  const int width = static_cast<int>(dim), widths[] = {width + 1, 4 * width, 4 * width, width};
  void *const weights[] = {w0, w1, w2}, *const biases[] = {b0, b1, b2};
  return with_dtype(dtype, [&](auto element) {
    using T = decltype(element);
    const auto start = next_view<T, 2>(x0, strides);
    Network network;
    Parameters parameters;
    int largest = 0;
    for (int n = 0; n < kLayers; ++n) {
      parameters.weights[n] = {next_view<char, 2>(weights[n], strides), dtype};
      parameters.biases[n] = {next_view<char, 1>(biases[n], strides), dtype};
      network.layers[n] = {packed, widths[n], widths[n + 1], (widths[n + 1] + 3) / 4};
      packed += network.layers[n].floats() / 4;
      largest = std::max(largest, network.layers[n].floats());
    }
    pack<<<ceil_div(largest, 256), std::min(largest, 256), 0, stream>>>(parameters, network);
    RETURN_IF_FAILED(launch_error());

    // A hidden layer has `dim` quads, and each of its slices gets about 16 inputs.
    const int threads = width * std::min({(width + 3) / 4, kMaxSlices, kThreads / width});
    const AnyView<1> step_size{{static_cast<char*>(dt), {0}}, dt_dtype};
    integrate<T><<<at_most(batch, kMaxBlocks), threads, 0, stream>>>(start, static_cast<T*>(out), step_size,
                                                                     network, batch, steps);
    return launch_error();
  });
}
