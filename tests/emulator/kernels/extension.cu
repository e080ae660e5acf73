// The torch side of an extension: dispatch, accessors, guards, streams and checks.
#include <ATen/AccumulateType.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

#include <ATen/cuda/Atomic.cuh>

template <class T>
using Matrix = torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits>;

template <class T>
__global__ void sum_rows(const Matrix<T> x, T* sums, int extra) {
  at::acc_type<T, true> sum = 0;
  for (int column = 0; column < x.size(1) + extra; ++column) sum += x[threadIdx.x][column];
  gpuAtomicAdd(&sums[threadIdx.x], T(sum));
}

torch::Tensor row_sums(const torch::Tensor& x, int extra) {
  TORCH_CHECK(x.is_cuda() && x.device().type() == torch::kCUDA, "x must be on the GPU");
  if (x.is_cpu() || x.device().type() == torch::kCPU) return x;
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  auto sums = torch::zeros({x.size(0)}, torch::dtype(x.scalar_type()).device(torch::kCUDA));
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "row_sums", [&] {
    sum_rows<<<1, x.size(0), 0, at::cuda::getCurrentCUDAStream()>>>(
        x.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(), sums.data_ptr<scalar_t>(), extra);
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return sums;
}

std::tuple<torch::Tensor, int64_t> upload(at::IntArrayRef sizes, std::optional<torch::Tensor> scale) {
  const std::vector<float> values(sizes.begin(), sizes.end());
  const auto blob =
      torch::from_blob(const_cast<float*>(values.data()), {int64_t(values.size())}).to(torch::kCUDA);
  const auto pinned = torch::zeros({1}, torch::TensorOptions().pinned_memory(true)).pin_memory();
  const auto sum = blob + pinned.to(torch::kCUDA);
  return {scale ? sum * *scale : sum, at::cuda::getCurrentDeviceProperties()->warpSize};
}

TORCH_LIBRARY(conformance, m) { m.def("row_sums(Tensor x) -> Tensor"); }
static torch::Tensor whole_row_sums(const torch::Tensor& x) { return row_sums(x, 0); }
TORCH_LIBRARY_IMPL(conformance, CUDA, m) { m.impl("row_sums", whole_row_sums); }
