// ATen/cuda/detail/KernelUtils.h.
#pragma once

#define CUDA_KERNEL_LOOP_TYPE(i, n, Index)                                  \
  int64_t warpcheck_index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; \
  for (Index i = warpcheck_index; warpcheck_index < (n); i = warpcheck_index += blockDim.x * gridDim.x)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)

namespace at::cuda::detail {

constexpr int CUDA_NUM_THREADS = 1024;

inline int GET_BLOCKS(int64_t count, int64_t threads = CUDA_NUM_THREADS) {
  TORCH_INTERNAL_ASSERT(count > 0, "a launch needs at least one block");
  return int((count - 1) / threads + 1);
}

}  // namespace at::cuda::detail
