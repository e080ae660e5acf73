// Shuffles, votes, matches and reductions among the lanes of a warp.
#pragma once

#include "warpcheck/intrinsics.h"
#include "warpcheck/language.h"
#include "warpcheck/math.h"

namespace warpcheck {

WARPCHECK_INLINE int thread_rank() {
  return int((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
}
WARPCHECK_INLINE int lane_id() { return thread_rank() % kWarpSize; }

// A value of any size, eight bytes at a time.
template <class T>
WARPCHECK_INLINE T value_of_lane(unsigned mask, T value, int lane) {
  uint64_t words[(sizeof(T) + 7) / 8] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  for (uint64_t& word : words) word = shuffle(mask, word, lane);
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

// PTX describes a segment of `width` lanes by the bits that its lanes share.
WARPCHECK_INLINE int first_lane(int width) { return lane_id() & (kWarpSize - width); }
WARPCHECK_INLINE int last_lane(int width) { return first_lane(width) | (~(kWarpSize - width) & 31); }

template <class T, class Combine>
WARPCHECK_INLINE T reduce_lanes(unsigned mask, T value, Combine combine) {
  uint64_t values[kWarpSize];
  unsigned others = gather(mask, same_bits<uint64_t>(value), values) & ~(1u << lane_id());
  for (; others; others &= others - 1) value = combine(value, same_bits<T>(values[__builtin_ctz(others)]));
  return value;
}

}  // namespace warpcheck

WARPCHECK_INLINE void __syncwarp(unsigned mask = ~0u) { warpcheck::gather(mask, 0, nullptr); }
WARPCHECK_INLINE unsigned __activemask() { return warpcheck::active_lanes(); }
WARPCHECK_INLINE unsigned __ballot_sync(unsigned mask, int vote) { return warpcheck::ballot(mask, vote); }
WARPCHECK_INLINE int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
WARPCHECK_INLINE int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T>
WARPCHECK_INLINE T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  return warpcheck::value_of_lane(mask, value,
                                  warpcheck::first_lane(width) | (lane & ~(warpSize - width) & 31));
}

template <class T>
WARPCHECK_INLINE T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int own = warpcheck::lane_id(), lane = own - int(delta & 31);
  return warpcheck::value_of_lane(mask, value, lane >= warpcheck::first_lane(width) ? lane : own);
}

template <class T>
WARPCHECK_INLINE T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int own = warpcheck::lane_id(), lane = own + int(delta & 31);
  return warpcheck::value_of_lane(mask, value, lane <= warpcheck::last_lane(width) ? lane : own);
}

template <class T>
WARPCHECK_INLINE T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
  const int own = warpcheck::lane_id(), lane = own ^ (flip & 31);
  return warpcheck::value_of_lane(mask, value, lane <= warpcheck::last_lane(width) ? lane : own);
}

template <class T>
WARPCHECK_INLINE unsigned __match_any_sync(unsigned mask, T value) {
  const uint64_t own = warpcheck::same_bits<uint64_t>(value);
  uint64_t values[warpSize];
  unsigned matching = 0;
  for (unsigned lanes = warpcheck::gather(mask, own, values); lanes; lanes &= lanes - 1) {
    if (values[__builtin_ctz(lanes)] == own) matching |= lanes & -lanes;
  }
  return matching;
}

template <class T>
WARPCHECK_INLINE unsigned __match_all_sync(unsigned mask, T value, int* all_match) {
  const unsigned matching = __match_any_sync(mask, value);
  *all_match = matching == __ballot_sync(mask, 1);
  return *all_match ? mask : 0;
}

#define WARPCHECK_REDUCTION(name, T, formula)                                      \
  WARPCHECK_INLINE T __reduce_##name##_sync(unsigned mask, T value) {              \
    return warpcheck::reduce_lanes(mask, value, [](T a, T b) { return formula; }); \
  }
WARPCHECK_REDUCTION(add, int, a + b)
WARPCHECK_REDUCTION(add, unsigned, a + b)
WARPCHECK_REDUCTION(min, int, min(a, b))
WARPCHECK_REDUCTION(min, unsigned, min(a, b))
WARPCHECK_REDUCTION(max, int, max(a, b))
WARPCHECK_REDUCTION(max, unsigned, max(a, b))
WARPCHECK_REDUCTION(and, unsigned, (a & b))
WARPCHECK_REDUCTION(or, unsigned, a | b)
WARPCHECK_REDUCTION(xor, unsigned, a ^ b)
#undef WARPCHECK_REDUCTION
