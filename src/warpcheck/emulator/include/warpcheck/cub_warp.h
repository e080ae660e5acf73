// CUB's operators, and its algorithms within a warp.
#pragma once

#include "warpcheck/cuda_std.h"
#include "warpcheck/warp.h"

namespace cub {

#define WARPCHECK_OPERATION(name, formula)                        \
  struct name {                                                   \
    template <class T>                                            \
    WARPCHECK_INLINE T operator()(const T& a, const T& b) const { \
      return formula;                                             \
    }                                                             \
  };
WARPCHECK_OPERATION(Sum, a + b)
WARPCHECK_OPERATION(Max, b > a ? b : a)
WARPCHECK_OPERATION(Min, b < a ? b : a)
WARPCHECK_OPERATION(ArgMax, b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)
WARPCHECK_OPERATION(ArgMin, b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)
#undef WARPCHECK_OPERATION

template <class Key, class Value>
struct KeyValuePair {
  Key key;
  Value value;
};

template <class T, int kLanes = warpSize>
struct WarpCollective {
  struct TempStorage {};
  WARPCHECK_INLINE explicit WarpCollective(TempStorage&) {}

 protected:
  const int rank = warpcheck::lane_id() % kLanes;

  WARPCHECK_INLINE T from_rank(T value, int other) const {
    const int first = warpcheck::lane_id() - rank;
    return warpcheck::value_of_lane(~0u >> (warpSize - kLanes) << first, value,
                                    first + (other >= 0 && other < kLanes ? other : rank));
  }
};

// Only the first lane gets the result.
template <class T, int kLanes = warpSize>
struct WarpReduce : WarpCollective<T, kLanes> {
  using WarpCollective<T, kLanes>::WarpCollective;

  template <class Combine>
  WARPCHECK_INLINE T Reduce(T value, Combine combine, int valid = kLanes) {
    for (int delta = 1; delta < kLanes; delta *= 2) {
      const T after = this->from_rank(value, this->rank + delta);
      if (this->rank + delta < min(valid, kLanes)) value = combine(value, after);
    }
    return value;
  }
  WARPCHECK_INLINE T Sum(T value, int valid = kLanes) { return Reduce(value, cub::Sum(), valid); }
  WARPCHECK_INLINE T Max(T value, int valid = kLanes) { return Reduce(value, cub::Max(), valid); }
  WARPCHECK_INLINE T Min(T value, int valid = kLanes) { return Reduce(value, cub::Min(), valid); }
};

// `total` is an optional last argument throughout.
template <class T, int kLanes = warpSize>
struct WarpScan : WarpCollective<T, kLanes> {
  using WarpCollective<T, kLanes>::WarpCollective;

  WARPCHECK_INLINE T Broadcast(T value, int source) { return this->from_rank(value, source); }

  template <class Combine, class... Total>
  WARPCHECK_INLINE void InclusiveScan(T value, T& result, Combine combine, Total&... total) {
    for (int delta = 1; delta < kLanes; delta *= 2) {
      const T before = this->from_rank(value, this->rank - delta);
      if (this->rank >= delta) value = combine(before, value);
    }
    result = value;
    ((total = Broadcast(value, kLanes - 1)), ...);
  }

  template <class Combine, class... Total>
  WARPCHECK_INLINE void ExclusiveScan(T value, T& result, T initial, Combine combine, Total&... total) {
    InclusiveScan(value, value, combine, total...);
    const T before = this->from_rank(value, this->rank - 1);
    result = this->rank ? combine(initial, before) : initial;
  }

  template <class... Total>
  WARPCHECK_INLINE void InclusiveSum(T value, T& result, Total&... total) {
    InclusiveScan(value, result, Sum(), total...);
  }
  template <class... Total>
  WARPCHECK_INLINE void ExclusiveSum(T value, T& result, Total&... total) {
    ExclusiveScan(value, result, T{}, Sum(), total...);
  }
};

}  // namespace cub

// CUB brings these in from libcu++, and since CUDA 13 they replace its own operators.
namespace cuda {

template <class = void>
using maximum = cub::Max;
template <class = void>
using minimum = cub::Min;

}  // namespace cuda
