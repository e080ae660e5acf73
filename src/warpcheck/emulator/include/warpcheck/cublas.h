// cuBLAS: the real matrix products, and the vector operations that are special cases of one.
#pragma once

#include <algorithm>

#include "warpcheck/cublas_types.h"
#include "warpcheck/half.h"
#include "warpcheck/language.h"

namespace warpcheck {

template <class T>
constexpr cudaDataType kDataType = sizeof(T) == 8   ? CUDA_R_64F
                                   : sizeof(T) == 4 ? CUDA_R_32F
                                                    : CUDA_R_16F;

// A column-major matrix of each batch: `data` holds them `distance` apart, or else lists them.
struct Operand {
  const void* data;
  cudaDataType type;
  int leading;
  long long distance = 0;
  cublasOperation_t operation = CUBLAS_OP_N;
  bool is_list = false;

  bool fits(int rows, int columns) const {
    return leading >= std::max(1, operation == CUBLAS_OP_N ? rows : columns);
  }

  Matrix at(int batch) const {
    const void* start = is_list ? static_cast<const void* const*>(data)[batch]
                                : static_cast<const char*>(data) + batch * distance * int64_t(bytes_of(type));
    return operation == CUBLAS_OP_N ? Matrix{start, type, 1, leading} : Matrix{start, type, leading, 1};
  }
};

template <class Make>
cublasStatus_t run_products(cublasHandle_t handle, int count, double rows, double columns, double depth,
                            Make make) {
  if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (std::min({rows, columns, depth, double(count)}) < 0) return CUBLAS_STATUS_INVALID_VALUE;
  const double steps = count * (rows * columns * (depth / 4 + 1) + depth * (rows + columns));
  bool done = start_library_call("a cuBLAS call", handle->stream, steps);
  for (int batch = 0; done && batch < count; ++batch) done = multiply(make(batch));
  leave_unless(done);
  return done ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

inline cublasStatus_t gemm(cublasHandle_t handle, int m, int n, int k, double alpha, Operand a, Operand b,
                           double beta, Operand c, int count = 1) {
  if (!a.fits(m, k) || !b.fits(k, n) || !c.fits(m, n)) return CUBLAS_STATUS_INVALID_VALUE;
  return run_products(handle, count, m, n, k, [&](int batch) {
    return Product{m, n, k, alpha, beta, a.at(batch), b.at(batch), c.at(batch)};
  });
}

inline cublasStatus_t run_product(cublasHandle_t handle, Product product) {
  return run_products(handle, 1, double(product.rows), double(product.columns), double(product.depth),
                      [&](int) { return product; });
}

// The type of alpha and beta. Older code names the arithmetic by a cudaDataType.
inline cudaDataType factor_type(int compute) {
  if (compute < CUBLAS_COMPUTE_16F) return cudaDataType(compute);
  return compute == CUBLAS_COMPUTE_16F ? CUDA_R_16F : compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F;
}

}  // namespace warpcheck

inline cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
    const void* alpha, const void* a, cudaDataType type_a, int lda, long long stride_a, const void* b,
    cudaDataType type_b, int ldb, long long stride_b, const void* beta, void* c, cudaDataType type_c, int ldc,
    long long stride_c, int count, int compute, cublasGemmAlgo_t) {
  const cudaDataType factor = warpcheck::factor_type(compute);
  return warpcheck::gemm(handle, m, n, k, warpcheck::load_as_double(alpha, factor, 0),
                         {a, type_a, lda, stride_a, op_a}, {b, type_b, ldb, stride_b, op_b},
                         warpcheck::load_as_double(beta, factor, 0), {c, type_c, ldc, stride_c}, count);
}

inline cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                                   int m, int n, int k, const void* alpha, const void* a, cudaDataType type_a,
                                   int lda, const void* b, cudaDataType type_b, int ldb, const void* beta,
                                   void* c, cudaDataType type_c, int ldc, int compute,
                                   cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0,
                                    beta, c, type_c, ldc, 0, 1, compute, algorithm);
}

#define WARPCHECK_MATRIX_ROUTINES(letter, T)                                                              \
  inline cublasStatus_t cublas##letter##gemmStridedBatched(                                               \
      cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,         \
      const T* alpha, const T* a, int lda, long long stride_a, const T* b, int ldb, long long stride_b,   \
      const T* beta, T* c, int ldc, long long stride_c, int count) {                                      \
    constexpr auto type = warpcheck::kDataType<T>;                                                        \
    return warpcheck::gemm(handle, m, n, k, *alpha, {a, type, lda, stride_a, op_a},                       \
                           {b, type, ldb, stride_b, op_b}, *beta, {c, type, ldc, stride_c}, count);       \
  }                                                                                                       \
  inline cublasStatus_t cublas##letter##gemmBatched(                                                      \
      cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,         \
      const T* alpha, const T* const* a, int lda, const T* const* b, int ldb, const T* beta, T* const* c, \
      int ldc, int count) {                                                                               \
    constexpr auto type = warpcheck::kDataType<T>;                                                        \
    return warpcheck::gemm(handle, m, n, k, *alpha, {a, type, lda, 0, op_a, true},                        \
                           {b, type, ldb, 0, op_b, true}, *beta, {c, type, ldc, 0, CUBLAS_OP_N, true},    \
                           count);                                                                        \
  }                                                                                                       \
  inline cublasStatus_t cublas##letter##gemm(                                                             \
      cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,         \
      const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, int ldc) {           \
    return cublas##letter##gemmStridedBatched(handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0,   \
                                              beta, c, ldc, 0, 1);                                        \
  }

#define WARPCHECK_VECTOR_ROUTINES(letter, T)                                                                 \
  inline cublasStatus_t cublas##letter##gemv(cublasHandle_t handle, cublasOperation_t op, int m, int n,      \
                                             const T* alpha, const T* a, int lda, const T* x, int step_x,    \
                                             const T* beta, T* y, int step_y) {                              \
    constexpr auto type = warpcheck::kDataType<T>;                                                           \
    if (lda < std::max(1, m) || !step_x || !step_y) return CUBLAS_STATUS_INVALID_VALUE;                      \
    if (op != CUBLAS_OP_N) std::swap(m, n);                                                                  \
    return warpcheck::run_product(handle, {m,                                                                \
                                           1,                                                                \
                                           n,                                                                \
                                           *alpha,                                                           \
                                           *beta,                                                            \
                                           warpcheck::Operand{a, type, lda, 0, op}.at(0),                    \
                                           {x, type, step_x, 0},                                             \
                                           {y, type, step_y, 0}});                                           \
  }                                                                                                          \
  inline cublasStatus_t cublas##letter##ger(cublasHandle_t handle, int m, int n, const T* alpha, const T* x, \
                                            int step_x, const T* y, int step_y, T* a, int lda) {             \
    constexpr auto type = warpcheck::kDataType<T>;                                                           \
    return warpcheck::run_product(                                                                           \
        handle, {m, n, 1, *alpha, 1, {x, type, step_x, 0}, {y, type, 0, step_y}, {a, type, 1, lda}});        \
  }                                                                                                          \
  inline cublasStatus_t cublas##letter##dot(cublasHandle_t handle, int n, const T* x, int step_x,            \
                                            const T* y, int step_y, T* result) {                             \
    constexpr auto type = warpcheck::kDataType<T>;                                                           \
    return warpcheck::run_product(                                                                           \
        handle, {1, 1, n, 1, 0, {x, type, 0, step_x}, {y, type, step_y, 0}, {result, type, 0, 0}});          \
  }                                                                                                          \
  inline cublasStatus_t cublas##letter##axpy(cublasHandle_t handle, int n, const T* alpha, const T* x,       \
                                             int step_x, T* y, int step_y) {                                 \
    const T one = 1;                                                                                         \
    return cublas##letter##gemv(handle, CUBLAS_OP_T, 1, n, alpha, x, step_x, &one, 1, &one, y, step_y);      \
  }                                                                                                          \
  inline cublasStatus_t cublas##letter##scal(cublasHandle_t handle, int n, const T* alpha, T* x,             \
                                             int step_x) {                                                   \
    return warpcheck::run_product(handle,                                                                    \
                                  {n, 1, 0, 0, *alpha, {}, {}, {x, warpcheck::kDataType<T>, step_x, 0}});    \
  }

WARPCHECK_MATRIX_ROUTINES(H, __half)
WARPCHECK_MATRIX_ROUTINES(S, float)
WARPCHECK_MATRIX_ROUTINES(D, double)
WARPCHECK_VECTOR_ROUTINES(S, float)
WARPCHECK_VECTOR_ROUTINES(D, double)
#undef WARPCHECK_MATRIX_ROUTINES
#undef WARPCHECK_VECTOR_ROUTINES

#define cublasCreate_v2 cublasCreate
#define cublasDestroy_v2 cublasDestroy
#define cublasSetStream_v2 cublasSetStream
#define cublasSgemm_v2 cublasSgemm
