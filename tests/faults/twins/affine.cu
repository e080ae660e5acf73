// y[row, col] = x[row, col] * scale[col] + shift[col]
#include "launch.cuh"

enum Fault {
  kNone,
  kNoMask,
  kDropsTail,
  kPrefetchesBehind,
  kRowsInGridY,
  kShortOffsets,
  kDefaultStream,
  kAssumesAlignment,
  kRoundsToHalf,
  kFlushesTiny,
  kWritesNothing,
};

struct Affine {
  const float *x, *scale, *shift;
  float* y;
  int64_t rows, cols, row_stride, col_stride, fault;
};

__device__ void apply(const Affine& p, int64_t row, int64_t col) {
  int64_t from = row * p.row_stride + col * p.col_stride;
  if (p.fault == kShortOffsets) from = static_cast<int>(from);
  float value = p.x[from];
  if (p.fault == kPrefetchesBehind) (void)*static_cast<const volatile float*>(p.x + from - 1);
  if (p.fault == kRoundsToHalf) value = __half2float(__float2half(value));
  value = value * p.scale[col] + (p.shift ? p.shift[col] : 0.0f);
  if (p.fault == kFlushesTiny && fabsf(value) < 1e-4f) value = 0.0f;
  if (p.fault != kWritesNothing) p.y[row * p.cols + col] = value;
}

__global__ void flat(Affine p) {
  const int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < p.rows * p.cols || p.fault == kNoMask) apply(p, i / p.cols, i % p.cols);
}

__global__ void by_row(Affine p) {
  const int64_t col = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (col < p.cols) apply(p, blockIdx.y, col);
}

__global__ void by_fours(Affine p) {
  const int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (4 * i >= p.rows * p.cols) return;
  const float4 four = reinterpret_cast<const float4*>(p.x)[i];
  const float values[] = {four.x, four.y, four.z, four.w};
  for (int k = 0; k < 4; ++k) {
    const int64_t col = (4 * i + k) % p.cols;
    p.y[4 * i + k] = values[k] * p.scale[col] + (p.shift ? p.shift[col] : 0.0f);
  }
}

extern "C" const char* affine(const float* x, const float* scale, const float* shift, float* y,
                              const int64_t* shape, const int64_t* strides, int64_t fault,
                              cudaStream_t stream) {
  const Affine p{x, scale, shift, y, shape[0], shape[1], strides[0], strides[1], fault};
  const int64_t count = p.rows * p.cols;
  if (count == 0) return nullptr;
  if (fault == kDefaultStream) stream = nullptr;
  if (fault == kRowsInGridY) {
    by_row<<<dim3(blocks_for(p.cols), p.rows), kWarp, 0, stream>>>(p);
    return nullptr;
  }
  const bool is_dense = p.col_stride == 1 && p.row_stride == p.cols && p.cols % 4 == 0;
  const bool is_aligned = reinterpret_cast<uintptr_t>(x) % sizeof(float4) == 0;
  if (is_dense && (fault == kAssumesAlignment || (fault == kNone && is_aligned))) {
    by_fours<<<blocks_for(count / 4), kWarp, 0, stream>>>(p);
  } else {
    const bool drops_tail = fault == kDropsTail && count > kWarp;
    const unsigned blocks = drops_tail ? count / kWarp : blocks_for(count);
    flat<<<blocks, kWarp, 0, stream>>>(p);
  }
  return launch_error();
}
