// cuBLAS and cuFFT.
#include <cublas_v2.h>
#include <cufft.h>

#include "entry.cuh"

static cublasHandle_t blas(cudaStream_t stream) {
  static cublasHandle_t handle = nullptr;
  if (!handle) cublasCreate(&handle);
  cublasSetStream(handle, stream);
  return handle;
}

constexpr float kOne = 1, kTwo = 2, kZero = 0;

// x holds a 3 by 4 and a 5 by 4 matrix; `n` is the leading dimension of the second.
HOST(gemm) {
  const auto status =
      cublasSgemm(blas(stream), CUBLAS_OP_T, CUBLAS_OP_N, 5, 3, 4, &kTwo, x + 12, n, x, 4, &kZero, y, 5);
  return status ? "cuBLAS refused" : nullptr;
}

HOST(mixed_gemm) {
  cublasSgemmEx(blas(stream), CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &kOne, x, CUDA_R_32F, 4, x, CUDA_R_32F, 4,
                &kZero, y, CUDA_R_32F, 4);
  return nullptr;
}

HOST(batched_gemm) {
  cublasGemmStridedBatchedEx(blas(stream), CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &kOne, x, CUDA_R_32F, 4, 16, x,
                             CUDA_R_32F, 4, 16, &kZero, y, CUDA_R_32F, 4, 16, n / 16, CUBLAS_COMPUTE_32F,
                             CUBLAS_GEMM_DEFAULT);
  return nullptr;
}

// x holds a 3 by 4 matrix and a vector of 4.
HOST(vector_routines) {
  cublasSgemv(blas(stream), CUBLAS_OP_T, 4, 3, &kOne, x, 4, x + 12, 1, &kZero, y, 1);
  cublasSaxpy(blas(stream), 3, &kTwo, x, 4, y, 1);
  cublasSscal(blas(stream), 3, &kTwo, y, 1);
  cublasSger(blas(stream), 4, 3, &kOne, x + 12, 1, y, 1, y + 3, 4);
  return nullptr;
}

HOST(odd_steps) {
  cublasScopy(blas(stream), n, x, -1, y, 1);
  cublasSaxpy(blas(stream), n, &kTwo, x, 0, y, 1);
  return nullptr;
}

template <class Execute>
static const char* with_plan(cufftResult made, const cufftHandle& plan, cudaStream_t stream,
                             Execute execute) {
  const bool failed = made || cufftSetStream(plan, stream) || execute() || cudaStreamSynchronize(stream);
  if (!made) cufftDestroy(plan);
  return failed ? "cuFFT refused" : nullptr;
}

// Two rows of `n` real numbers.
HOST(real_transform) {
  cufftHandle plan;
  return with_plan(cufftPlan1d(&plan, n, CUFFT_R2C, 2), plan, stream, [&] {
    return cufftExecR2C(plan, const_cast<float*>(x), reinterpret_cast<cufftComplex*>(y));
  });
}

HOST(inverse_in_place) {
  cufftHandle plan;
  cudaMemcpyAsync(y, x, 2 * (n / 2 + 1) * sizeof(cufftComplex), cudaMemcpyDeviceToDevice, stream);
  return with_plan(cufftPlan1d(&plan, n, CUFFT_C2R, 2), plan, stream,
                   [&] { return cufftExecC2R(plan, reinterpret_cast<cufftComplex*>(y), y); });
}

// The three columns of an `n` by 3 matrix, into rows.
HOST(strided_transform) {
  cufftHandle plan;
  int size = n;
  return with_plan(cufftPlanMany(&plan, 1, &size, &size, 3, 1, &size, 1, size, CUFFT_C2C, 3), plan, stream,
                   [&] {
                     return cufftExecC2C(plan, reinterpret_cast<cufftComplex*>(const_cast<float*>(x)),
                                         reinterpret_cast<cufftComplex*>(y), CUFFT_INVERSE);
                   });
}

HOST(plane_transform) {
  cufftHandle plan;
  return with_plan(cufftPlan2d(&plan, 3, n, CUFFT_R2C), plan, stream, [&] {
    return cufftExecR2C(plan, const_cast<float*>(x), reinterpret_cast<cufftComplex*>(y));
  });
}
