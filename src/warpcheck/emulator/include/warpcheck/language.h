// CUDA's keywords and built-in variables, and what the rewritten source calls in place of its syntax.
#pragma once

#include <new>
#include <stdexcept>
#include <type_traits>

#include "warpcheck/runtime.h"

#define __host__
#define __device__
#define __constant__
#define __managed__ __attribute__((section("warpcheck_managed")))
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
// A kernel is identified by its function's address, so the compiler must not inline or split it.
#ifdef __clang__
#define __global__ __attribute__((noinline))
#else
#define __global__ __attribute__((noipa))
#endif

// The rewriter renames `__CUDA_ARCH__` and its kin to these, so that only the user's code sees them.
#define WARPCHECK__CUDA_ARCH__ 900
#define WARPCHECK__CUDACC__ 1
#define WARPCHECK__NVCC__ 1
#define WARPCHECK__CUDACC_VER_MAJOR__ 12
#define WARPCHECK__CUDACC_VER_MINOR__ 8
#define CUDA_VERSION 12080
#define CUDART_VERSION 12080

#pragma GCC visibility push(default)
extern const uint3 threadIdx asm("warpcheck_thread_index");
extern const uint3 blockIdx asm("warpcheck_block_index");
extern const dim3 blockDim asm("warpcheck_block_size");
extern const dim3 gridDim asm("warpcheck_grid_size");
extern "C" const unsigned char warpcheck_parameters[warpcheck::kMaxParameterBytes];
#pragma GCC visibility pop
constexpr int warpSize = warpcheck::kWarpSize;

// `__shared__ T name[N];` has become `typedef T name_shared_type[N];`, and one of these follows it.
#define WARPCHECK_STATIC_SHARED(storage, name)                             \
  static warpcheck::SharedVariable name##_shared_variable{#name, nullptr}; \
  storage name##_shared_type& name = *static_cast<name##_shared_type*>(    \
      warpcheck::static_shared(name##_shared_variable, sizeof(name##_shared_type)))
#define WARPCHECK_DYNAMIC_SHARED(storage, name) \
  storage name##_shared_type& name = *static_cast<name##_shared_type*>(warpcheck::dynamic_shared())

namespace warpcheck {

// As on a GPU, each thread gets a copy of the arguments' bytes. Everything is inlined, since GCC
// does not instrument a structure that is passed to a call or stored from one.
template <class Body>
__attribute__((flatten)) void run_thread() {
  alignas(Body) unsigned char copy[sizeof(Body)];
  __builtin_memcpy(copy, warpcheck_parameters, sizeof(Body));
  (*reinterpret_cast<Body*>(copy))();
}

constexpr int launch_bound(int max_threads = kMaxThreads, int = 0, int = 0) { return max_threads; }

// The body of a `__global__` function has become a lambda that captures its parameters.
template <class Body>
WARPCHECK_INLINE void stage(int max_threads, Body body) {
  static_assert(sizeof(Body) <= kMaxParameterBytes, "the kernel's parameters are too large for CUDA");
#if __has_builtin(__builtin_clear_padding)
  if constexpr (std::is_trivially_copyable_v<Body>) __builtin_clear_padding(&body);
#endif
  stage_kernel(run_thread<Body>, &body, sizeof(Body), max_threads);
}

// A torch extension has a caller that catches. A plain library that has one says so.
#ifdef WARPCHECK_TORCH
constexpr bool caller_catches = true;
#else
inline bool caller_catches = false;
#endif

// Throwing stops the host code from using bad results, or aborting over an error that a GPU never gives.
WARPCHECK_INLINE void leave_unless(bool going_on) {
  if (!going_on && caller_catches) throw std::runtime_error("the emulator stopped a kernel");
}

// `kernel<<<configuration>>>(arguments)` has become `kernel(arguments), launch_staged(configuration)`.
WARPCHECK_INLINE void launch_staged(dim3 grid, dim3 block, size_t shared_bytes = 0,
                                    cudaStream_t stream = nullptr) {
  leave_unless(launch(grid, block, shared_bytes, stream));
}

}  // namespace warpcheck

WARPCHECK_INLINE void __syncthreads(int line = __builtin_LINE()) { warpcheck::barrier(line, false); }
WARPCHECK_INLINE int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return warpcheck::barrier(line, vote).in_favour;
}
WARPCHECK_INLINE int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return __syncthreads_count(vote, line) != 0;
}
WARPCHECK_INLINE int __syncthreads_and(int vote, int line = __builtin_LINE()) {
  return __syncthreads_count(!vote, line) == 0;
}

WARPCHECK_INLINE void __threadfence() { warpcheck::fence(warpcheck::Scope::kDevice); }
WARPCHECK_INLINE void __threadfence_block() { warpcheck::fence(warpcheck::Scope::kBlock); }
WARPCHECK_INLINE void __threadfence_system() { __threadfence(); }
WARPCHECK_INLINE void __nanosleep(unsigned) { warpcheck::poll(); }
[[noreturn]] WARPCHECK_INLINE void __trap() { warpcheck::trap("__trap() was called"); }
WARPCHECK_INLINE long long clock64() { return warpcheck::steps_taken(); }
