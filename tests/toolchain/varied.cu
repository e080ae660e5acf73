// One of each thing that splitting a source has to cope with.
#include <torch/extension.h>
#include <cooperative_groups.h>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;

#define ON_DEVICE __device__ __forceinline__
#define LAUNCH(BLOCK, ...) \
  ops::scale<scalar_t, BLOCK><<<blocks_for(count, BLOCK), \
                                BLOCK>>>(__VA_ARGS__)

constexpr int kBlock = 1'024 / 16;
static const float kOffset = 1.0f;
int calls = 0;

enum class Mode { kPlain, kDouble };

struct Affine {
  float gain;
  __device__ Affine(float gain, int) : gain(gain) {}
  explicit Affine(float gain) : gain(gain) {}
  ON_DEVICE float operator()(float x) const { return gain * x + __int_as_float(0); }
};

__host__ __device__ int blocks_for(int count, int block) { return (count + block - 1) / block; }

ON_DEVICE int global_index() { return cg::this_grid().thread_rank(); }  // Not a launch: <<<1, 1>>>(

namespace ops {
template <typename T, int BLOCK, Mode MODE = Mode::kPlain>
__global__ void __launch_bounds__(BLOCK) scale(const T* __restrict__ x, T* out, int count, Affine f) {
  const int i = global_index();
  if (i < count) out[i] = f(x[i]) * (MODE == Mode::kDouble ? 2 : 1);
}
}  // namespace ops

namespace {
static __global__ void shift(float* x, int count) {
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += blockDim.x) x[i] += kOffset;
}
}  // namespace

torch::Tensor scaled_and_shifted(torch::Tensor x) {
  TORCH_CHECK(x.is_cuda(), "x must be on the GPU: }");
  const int count = x.numel();
  auto out = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "scale", [&] {
    LAUNCH(kBlock, x.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), count, Affine(3));
  });
  out = out.to(torch::kFloat);
  cudaFuncSetAttribute(shift, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024);
  if (++calls > 0)
    shift<<<1, min(count, kBlock), 0>>>(out.data_ptr<float>(), count);
  else
    out.zero_();
  return out;
}
