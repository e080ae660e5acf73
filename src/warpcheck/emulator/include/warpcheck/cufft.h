// cuFFT: batched transforms of one to three axes, in single and double precision.
#pragma once

#include <map>

#include "warpcheck/complex.h"
#include "warpcheck/language.h"
#include "warpcheck/libraries.h"

enum cufftResult_t {
  CUFFT_SUCCESS,
  CUFFT_INVALID_PLAN,
  CUFFT_ALLOC_FAILED,
  CUFFT_INVALID_TYPE,
  CUFFT_INVALID_VALUE,
  CUFFT_INTERNAL_ERROR,
  CUFFT_EXEC_FAILED,
  CUFFT_SETUP_FAILED,
  CUFFT_INVALID_SIZE,
  CUFFT_UNALIGNED_DATA,
};
enum cufftType_t {
  CUFFT_R2C = 0x2a,
  CUFFT_C2R = 0x2c,
  CUFFT_C2C = 0x29,
  CUFFT_D2Z = 0x6a,
  CUFFT_Z2D = 0x6c,
  CUFFT_Z2Z = 0x69
};
#define CUFFT_FORWARD -1
#define CUFFT_INVERSE 1

using cufftResult = cufftResult_t;
using cufftType = cufftType_t;
using cufftHandle = int;
using cufftReal = float;
using cufftDoubleReal = double;
using cufftComplex = cuComplex;
using cufftDoubleComplex = cuDoubleComplex;

namespace warpcheck {

struct FftPlan {
  cufftType type{};
  cudaStream_t stream = nullptr;
  bool has_basic_layout = true;
  Transform transform{};
};

inline std::map<cufftHandle, FftPlan>& fft_plans() {
  static auto& plans = *new std::map<cufftHandle, FftPlan>;  // A static destructor may still destroy one.
  return plans;
}

// Without an embedding the stride and distance are ignored, and rows of `row` elements lie side by side.
template <class Size>
void lay_out(Transform::Side& side, int rank, const Size* embedding, int64_t stride, int64_t distance,
             int64_t row) {
  int64_t step = embedding ? stride : 1;
  for (int axis = rank; axis >= 1; --axis) {
    side.strides[axis] = step;
    step *= embedding ? int64_t(embedding[axis - 1]) : axis == rank ? row : side.sizes[axis];
  }
  side.strides[0] = embedding ? distance : step;
}

template <class Size>
cufftResult make_fft_plan(cufftHandle handle, int rank, const Size* sizes, const Size* input_embedding,
                          Size input_stride, Size input_distance, const Size* output_embedding,
                          Size output_stride, Size output_distance, cufftType type, Size batch,
                          size_t* work_bytes) {
  if (!fft_plans().count(handle)) return CUFFT_INVALID_PLAN;
  if (rank < 1 || rank > 3 || batch < 1 || *std::min_element(sizes, sizes + rank) < 1)
    return CUFFT_INVALID_SIZE;
  FftPlan& plan = fft_plans()[handle];
  Transform& transform = plan.transform;
  Transform::Side &input = transform.input, &output = transform.output;
  plan.type = type;
  plan.has_basic_layout = !input_embedding || !output_embedding;
  transform.axes = rank + 1;
  transform.real_bytes = type >= CUFFT_Z2Z ? 8 : 4;
  input.is_real = type == CUFFT_R2C || type == CUFFT_D2Z;
  output.is_real = type == CUFFT_C2R || type == CUFFT_Z2D;
  for (int axis = 0; axis <= rank; ++axis)
    input.sizes[axis] = output.sizes[axis] = axis ? sizes[axis - 1] : batch;
  if (input.is_real || output.is_real) (input.is_real ? output : input).sizes[rank] = sizes[rank - 1] / 2 + 1;
  if (plan.has_basic_layout) input_embedding = output_embedding = nullptr;
  lay_out(input, rank, input_embedding, input_stride, input_distance, input.sizes[rank]);
  lay_out(output, rank, output_embedding, output_stride, output_distance, output.sizes[rank]);
  if (work_bytes) *work_bytes = 0;
  return CUFFT_SUCCESS;
}

inline cufftResult execute_fft(cufftHandle handle, cufftType type, void* input, void* output, int direction) {
  const auto found = fft_plans().find(handle);
  if (found == fft_plans().end() || !found->second.type) return CUFFT_INVALID_PLAN;
  const FftPlan& plan = found->second;
  Transform transform = plan.transform;
  // Even real data must be aligned as complex numbers are.
  const bool aligned = (uintptr_t(input) | uintptr_t(output)) % (2 * transform.real_bytes) == 0;
  if (plan.type != type || !input || !output || !aligned) return CUFFT_INVALID_VALUE;
  if (input == output && plan.has_basic_layout && transform.input.is_real != transform.output.is_real) {
    // In place, each real row is padded to the length of its spectrum.
    Transform::Side& real = transform.input.is_real ? transform.input : transform.output;
    const int rank = int(transform.axes - 1);
    lay_out<int>(real, rank, nullptr, 0, 0, real.sizes[rank] / 2 * 2 + 2);
  }
  transform.input.data = input;
  transform.output.data = output;
  transform.is_inverse = direction == CUFFT_INVERSE;
  const bool done = run_transform(transform, plan.stream);
  leave_unless(done);
  return done ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED;
}

}  // namespace warpcheck

inline cufftResult cufftCreate(cufftHandle* handle) {
  static cufftHandle last = 0;
  warpcheck::fft_plans()[*handle = ++last] = {};
  return CUFFT_SUCCESS;
}
inline cufftResult cufftDestroy(cufftHandle handle) {
  return warpcheck::fft_plans().erase(handle) ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}
inline cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  if (!warpcheck::fft_plans().count(handle)) return CUFFT_INVALID_PLAN;
  warpcheck::fft_plans()[handle].stream = stream;
  return CUFFT_SUCCESS;
}
inline cufftResult cufftSetAutoAllocation(cufftHandle, int) { return CUFFT_SUCCESS; }
inline cufftResult cufftSetWorkArea(cufftHandle, void*) { return CUFFT_SUCCESS; }
inline cufftResult cufftGetSize(cufftHandle, size_t* work_bytes) {
  *work_bytes = 0;
  return CUFFT_SUCCESS;
}

inline constexpr auto& cufftMakePlanMany = warpcheck::make_fft_plan<int>;
inline constexpr auto& cufftMakePlanMany64 = warpcheck::make_fft_plan<long long>;

inline cufftResult cufftMakePlan1d(cufftHandle handle, int size, cufftType type, int batch,
                                   size_t* work_bytes) {
  return cufftMakePlanMany(handle, 1, &size, nullptr, 0, 0, nullptr, 0, 0, type, batch, work_bytes);
}
inline cufftResult cufftPlanMany(cufftHandle* handle, int rank, const int* sizes, const int* input_embedding,
                                 int input_stride, int input_distance, const int* output_embedding,
                                 int output_stride, int output_distance, cufftType type, int batch) {
  cufftCreate(handle);
  return cufftMakePlanMany(*handle, rank, sizes, input_embedding, input_stride, input_distance,
                           output_embedding, output_stride, output_distance, type, batch, nullptr);
}
inline cufftResult cufftPlan1d(cufftHandle* handle, int size, cufftType type, int batch) {
  return cufftPlanMany(handle, 1, &size, nullptr, 0, 0, nullptr, 0, 0, type, batch);
}
inline cufftResult cufftPlan2d(cufftHandle* handle, int rows, int columns, cufftType type) {
  const int sizes[] = {rows, columns};
  return cufftPlanMany(handle, 2, sizes, nullptr, 0, 0, nullptr, 0, 0, type, 1);
}
inline cufftResult cufftPlan3d(cufftHandle* handle, int planes, int rows, int columns, cufftType type) {
  const int sizes[] = {planes, rows, columns};
  return cufftPlanMany(handle, 3, sizes, nullptr, 0, 0, nullptr, 0, 0, type, 1);
}

#define WARPCHECK_EXECUTE(kind, Input, Output, direction, ...)                     \
  inline cufftResult cufftExec##kind(cufftHandle handle, Input* input,             \
                                     Output* output __VA_OPT__(, ) __VA_ARGS__) {  \
    return warpcheck::execute_fft(handle, CUFFT_##kind, input, output, direction); \
  }
WARPCHECK_EXECUTE(C2C, cufftComplex, cufftComplex, direction, int direction)
WARPCHECK_EXECUTE(Z2Z, cufftDoubleComplex, cufftDoubleComplex, direction, int direction)
WARPCHECK_EXECUTE(R2C, cufftReal, cufftComplex, CUFFT_FORWARD)
WARPCHECK_EXECUTE(D2Z, cufftDoubleReal, cufftDoubleComplex, CUFFT_FORWARD)
WARPCHECK_EXECUTE(C2R, cufftComplex, cufftReal, CUFFT_INVERSE)
WARPCHECK_EXECUTE(Z2D, cufftDoubleComplex, cufftDoubleReal, CUFFT_INVERSE)
#undef WARPCHECK_EXECUTE
