// Errors, streams and events. All work is finished by the time its call returns.
#pragma once

#include "warpcheck/runtime.h"

inline cudaError_t cudaGetLastError() { return warpcheck::last_error(true); }
inline cudaError_t cudaPeekAtLastError() { return warpcheck::last_error(false); }

#define cudaStreamLegacy (reinterpret_cast<cudaStream_t>(1))
#define cudaStreamPerThread (reinterpret_cast<cudaStream_t>(2))
constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1;
constexpr unsigned cudaEventDefault = 0, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2;

inline cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return cudaSuccess;
}
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  static uintptr_t last_handle = 1;  // Odd, unlike those of Python's streams.
  *stream = reinterpret_cast<cudaStream_t>(last_handle += 2);
  return cudaSuccess;
}
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}
inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamQuery(cudaStream_t) { return warpcheck::sticky_error(); }
inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  warpcheck::wait_for_stream(stream);
  return warpcheck::sticky_error();
}
inline cudaError_t cudaDeviceSynchronize() { return cudaStreamSynchronize(warpcheck::current_stream()); }

struct CUevent_st {
  cudaStream_t stream = nullptr;
};
using cudaEvent_t = CUevent_st*;

inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned = 0) {
  *event = new CUevent_st;
  return cudaSuccess;
}
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
inline cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream = nullptr) {
  event->stream = stream;
  return cudaSuccess;
}
inline cudaError_t cudaEventQuery(cudaEvent_t) { return warpcheck::sticky_error(); }
inline cudaError_t cudaEventSynchronize(cudaEvent_t event) { return cudaStreamSynchronize(event->stream); }
inline cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t event, unsigned = 0) {
  return cudaEventSynchronize(event);
}
// The same every time, so that a kernel that tunes itself always makes the same choice.
inline cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) {
  *milliseconds = 1;
  return cudaSuccess;
}
