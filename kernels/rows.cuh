// Element-wise passes over rows of any width. A thread stays in one row, so it finds the row's address once.
#pragma once

#include "common.cuh"

struct Rows {
  static constexpr int kThreads = 256;
  static constexpr int kPerThread = 4;

  int64_t count, width;
  int64_t span;  // the part of a row that one block covers

  Rows(int64_t count, int64_t width)
      : count(count),
        width(width),
        span(std::max<int64_t>(2 * kPerThread * kThreads, ceil_div(width, 65535))) {}

  dim3 block() const {
    const int along = at_most(ceil_div(width, kPerThread), kThreads);
    return dim3(along, at_most(count, kThreads / along));
  }
  dim3 grid() const { return dim3(ceil_div(count, block().y), ceil_div(width, span)); }

  // This thread's row, which may lie past `count`.
  __device__ int64_t row() const { return int64_t{blockIdx.x} * blockDim.y + threadIdx.y; }

  // Calls write(i, read(i)) for this thread's share of its row, with InFlight reads ahead of the writes.
  template <int InFlight = kPerThread, typename Read, typename Write>
  __device__ void map(Read read, Write write) const {
    if (row() >= count) return;
    const int64_t start = blockIdx.y * span, end = min(start + span, width), step = blockDim.x;
    for (int64_t first = start + threadIdx.x; first < end; first += InFlight * step) {
      decltype(read(first)) values[InFlight];
      // Past the end, read the first element again: a branch would make each load wait for the last.
#pragma unroll
      for (int i = 0; i < InFlight; ++i) values[i] = read(first + i * step < end ? first + i * step : first);
#pragma unroll
      for (int i = 0; i < InFlight; ++i) {
        if (first + i * step < end) write(first + i * step, values[i]);
      }
    }
  }
};
