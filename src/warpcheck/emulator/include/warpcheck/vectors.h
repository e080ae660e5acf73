// CUDA's vector types, with its alignments.
#pragma once

#include "warpcheck/runtime.h"

#define WARPCHECK_VECTORS_BUT_3(name, T)                                        \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  WARPCHECK_INLINE name##1 make_##name##1(T x) { return {x}; }                  \
  WARPCHECK_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }          \
  WARPCHECK_INLINE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }  \
  WARPCHECK_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

#define WARPCHECK_VECTORS(name, T) \
  struct name##3 { T x, y, z; };   \
  WARPCHECK_VECTORS_BUT_3(name, T)

WARPCHECK_VECTORS(char, signed char)
WARPCHECK_VECTORS(uchar, unsigned char)
WARPCHECK_VECTORS(short, short)
WARPCHECK_VECTORS(ushort, unsigned short)
WARPCHECK_VECTORS(int, int)
WARPCHECK_VECTORS_BUT_3(uint, unsigned)
WARPCHECK_VECTORS(long, long)
WARPCHECK_VECTORS(ulong, unsigned long)
WARPCHECK_VECTORS(longlong, long long)
WARPCHECK_VECTORS(ulonglong, unsigned long long)
WARPCHECK_VECTORS(float, float)
WARPCHECK_VECTORS(double, double)

#undef WARPCHECK_VECTORS
#undef WARPCHECK_VECTORS_BUT_3
