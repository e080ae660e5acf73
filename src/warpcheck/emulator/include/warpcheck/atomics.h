// Atomic operations. One fiber runs at a time, so they only have to say that they are atomic.
#pragma once

#include "warpcheck/half.h"
#include "warpcheck/math.h"
#include "warpcheck/vectors.h"

// `waiting` marks the outcomes on which a lock or a flag is polled again: other threads then get a turn.
#define WARPCHECK_ATOMIC_AS(name, T, parameters, updated, waiting) \
  WARPCHECK_INLINE T name parameters {                             \
    warpcheck::begin_atomic();                                     \
    const T old = *address;                                        \
    *address = updated;                                            \
    warpcheck::end_atomic(waiting);                                \
    return old;                                                    \
  }
#define WARPCHECK_ATOMIC_SCOPES(name, ...)       \
  WARPCHECK_ATOMIC_AS(name, __VA_ARGS__)         \
  WARPCHECK_ATOMIC_AS(name##_block, __VA_ARGS__) \
  WARPCHECK_ATOMIC_AS(name##_system, __VA_ARGS__)
#define WARPCHECK_ATOMIC(name, T, updated, waiting) \
  WARPCHECK_ATOMIC_SCOPES(name, T, (T * address, T value), updated, waiting)
#define WARPCHECK_COMPARE_AND_SWAP(T)                                                                      \
  WARPCHECK_ATOMIC_SCOPES(atomicCAS, T, (T * address, T expected, T value), old == expected ? value : old, \
                          old != expected)
#define WARPCHECK_INTEGER_ATOMICS(T)                      \
  WARPCHECK_ATOMIC(atomicAdd, T, old + value, value == 0) \
  WARPCHECK_ATOMIC(atomicSub, T, old - value, false)      \
  WARPCHECK_ATOMIC(atomicExch, T, value, old == value)    \
  WARPCHECK_ATOMIC(atomicMin, T, min(old, value), false)  \
  WARPCHECK_ATOMIC(atomicMax, T, max(old, value), false)  \
  WARPCHECK_ATOMIC(atomicAnd, T, (old & value), false)    \
  WARPCHECK_ATOMIC(atomicOr, T, old | value, value == 0)  \
  WARPCHECK_ATOMIC(atomicXor, T, old ^ value, false)      \
  WARPCHECK_COMPARE_AND_SWAP(T)

WARPCHECK_INTEGER_ATOMICS(int)
WARPCHECK_INTEGER_ATOMICS(unsigned)
WARPCHECK_INTEGER_ATOMICS(unsigned long long)
WARPCHECK_COMPARE_AND_SWAP(unsigned short)
WARPCHECK_ATOMIC(atomicMin, long long, min(old, value), false)
WARPCHECK_ATOMIC(atomicMax, long long, max(old, value), false)
WARPCHECK_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1, false)
WARPCHECK_ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1, false)
WARPCHECK_ATOMIC(atomicExch, float, value, false)
WARPCHECK_ATOMIC(atomicAdd, float, old + value, false)
WARPCHECK_ATOMIC(atomicAdd, double, old + value, false)
WARPCHECK_ATOMIC(atomicAdd, __half, old + value, false)
WARPCHECK_ATOMIC(atomicAdd, __half2, old + value, false)
WARPCHECK_ATOMIC(atomicAdd, __nv_bfloat16, old + value, false)
WARPCHECK_ATOMIC(atomicAdd, __nv_bfloat162, old + value, false)
WARPCHECK_ATOMIC(atomicAdd, float2, make_float2(old.x + value.x, old.y + value.y), false)
WARPCHECK_ATOMIC(atomicAdd, float4,
                 make_float4(old.x + value.x, old.y + value.y, old.z + value.z, old.w + value.w), false)
