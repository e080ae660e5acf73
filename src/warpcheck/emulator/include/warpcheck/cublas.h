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

// Serves as a row or a column. With a negative step, BLAS starts from the far end.
template <class T>
Matrix vector_of(const T* data, int count, int64_t step) {
  return {step < 0 && count > 0 ? data - (count - 1) * step : data, kDataType<T>, step, step};
}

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

// y = alpha * x + beta * y.
template <class T>
cublasStatus_t add_vectors(cublasHandle_t handle, int n, T alpha, const T* x, int step_x, T beta, T* y,
                           int step_y) {
  const T one = 1;
  return run_product(handle, {n, 1, 1, alpha, beta, vector_of(x, n, step_x), vector_of(&one, 1, 1),
                              vector_of(y, n, step_y)});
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

inline cublasStatus_t cublasSgemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                                    int m, int n, int k, const float* alpha, const void* a,
                                    cudaDataType type_a, int lda, const void* b, cudaDataType type_b, int ldb,
                                    const float* beta, void* c, cudaDataType type_c, int ldc) {
  return cublasGemmEx(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, b, type_b, ldb, beta, c, type_c,
                      ldc, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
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
    using namespace warpcheck;                                                                               \
    if (lda < std::max(1, m) || !step_x || !step_y) return CUBLAS_STATUS_INVALID_VALUE;                      \
    if (op != CUBLAS_OP_N) std::swap(m, n);                                                                  \
    const Matrix matrix = Operand{a, kDataType<T>, lda, 0, op}.at(0);                                        \
    return run_product(handle,                                                                               \
                       {m, 1, n, *alpha, *beta, matrix, vector_of(x, n, step_x), vector_of(y, m, step_y)});  \
  }                                                                                                          \
  inline cublasStatus_t cublas##letter##ger(cublasHandle_t handle, int m, int n, const T* alpha, const T* x, \
                                            int step_x, const T* y, int step_y, T* a, int lda) {             \
    using namespace warpcheck;                                                                               \
    const Matrix matrix{a, kDataType<T>, 1, lda};                                                            \
    return run_product(handle,                                                                               \
                       {m, n, 1, *alpha, 1, vector_of(x, m, step_x), vector_of(y, n, step_y), matrix});      \
  }                                                                                                          \
  inline cublasStatus_t cublas##letter##dot(cublasHandle_t handle, int n, const T* x, int step_x,            \
                                            const T* y, int step_y, T* result) {                             \
    using namespace warpcheck;                                                                               \
    return run_product(                                                                                      \
        handle, {1, 1, n, 1, 0, vector_of(x, n, step_x), vector_of(y, n, step_y), vector_of(result, 1, 1)}); \
  }                                                                                                          \
  inline cublasStatus_t cublas##letter##axpy(cublasHandle_t handle, int n, const T* alpha, const T* x,       \
                                             int step_x, T* y, int step_y) {                                 \
    return warpcheck::add_vectors<T>(handle, n, *alpha, x, step_x, 1, y, step_y);                            \
  }                                                                                                          \
  inline cublasStatus_t cublas##letter##copy(cublasHandle_t handle, int n, const T* x, int step_x, T* y,     \
                                             int step_y) {                                                   \
    return warpcheck::add_vectors<T>(handle, n, 1, x, step_x, 0, y, step_y);                                 \
  }                                                                                                          \
  inline cublasStatus_t cublas##letter##scal(cublasHandle_t handle, int n, const T* alpha, T* x,             \
                                             int step_x) {                                                   \
    return warpcheck::add_vectors<T>(handle, step_x > 0 ? n : 0, 0, x, step_x, *alpha, x, step_x);           \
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
