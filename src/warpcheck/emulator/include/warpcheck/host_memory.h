// cudaMalloc, copies and fills.
#pragma once

#include <string.h>

#include "warpcheck/language.h"

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};
constexpr unsigned cudaHostAllocDefault = 0, cudaHostAllocPortable = 1, cudaHostAllocMapped = 2,
                   cudaMemAttachGlobal = 1;

template <class T>
cudaError_t cudaMalloc(T** pointer, size_t bytes) {
  *pointer = static_cast<T*>(warpcheck::allocate(bytes));
  return warpcheck::record_error(*pointer || !bytes ? cudaSuccess : cudaErrorMemoryAllocation);
}

inline cudaError_t cudaFree(void* pointer) {
  return warpcheck::record_error(warpcheck::release(pointer) ? cudaSuccess : cudaErrorInvalidValue);
}

// A GPU can reach pinned and managed memory too.
template <class T>
cudaError_t cudaMallocHost(T** pointer, size_t bytes, unsigned = 0) {
  return cudaMalloc(pointer, bytes);
}
template <class T>
cudaError_t cudaHostAlloc(T** pointer, size_t bytes, unsigned) {
  return cudaMalloc(pointer, bytes);
}
template <class T>
cudaError_t cudaMallocManaged(T** pointer, size_t bytes, unsigned = 0) {
  return cudaMalloc(pointer, bytes);
}
template <class T>
cudaError_t cudaMallocAsync(T** pointer, size_t bytes, cudaStream_t) {
  return cudaMalloc(pointer, bytes);
}
inline cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }
inline cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return cudaFree(pointer); }

inline cudaError_t cudaMemcpyAsync(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind,
                                   cudaStream_t stream = nullptr) {
  if (const cudaError_t error = warpcheck::sticky_error()) return error;
  if (!bytes) return cudaSuccess;
  if (!destination || !source || !warpcheck::fits_allocation(destination, bytes) ||
      !warpcheck::fits_allocation(source, bytes)) {
    return warpcheck::record_error(cudaErrorInvalidValue);
  }
  // A copy from the host cannot run before its input is ready.
  if (kind != cudaMemcpyHostToDevice && kind != cudaMemcpyHostToHost) warpcheck::use_stream(stream);
  warpcheck::leave_unless(warpcheck::copy_memory(destination, source, bytes));
  return cudaSuccess;
}

inline cudaError_t cudaMemcpy(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t error = cudaMemcpyAsync(destination, source, bytes, kind);
  if (kind != cudaMemcpyDeviceToDevice) warpcheck::wait_for_stream(nullptr);
  return error;
}

inline cudaError_t cudaMemcpy2DAsync(void* destination, size_t destination_pitch, const void* source,
                                     size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind,
                                     cudaStream_t stream = nullptr) {
  cudaError_t error = cudaSuccess;
  for (size_t row = 0; row < height && !error; ++row) {
    error = cudaMemcpyAsync(static_cast<char*>(destination) + row * destination_pitch,
                            static_cast<const char*>(source) + row * source_pitch, width, kind, stream);
  }
  return error;
}

inline cudaError_t cudaMemcpy2D(void* destination, size_t destination_pitch, const void* source,
                                size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind) {
  return cudaMemcpy2DAsync(destination, destination_pitch, source, source_pitch, width, height, kind);
}

inline cudaError_t cudaMemsetAsync(void* destination, int byte, size_t bytes, cudaStream_t stream = nullptr) {
  if (const cudaError_t error = warpcheck::sticky_error()) return error;
  if (!bytes) return cudaSuccess;
  if (!destination || !warpcheck::fits_allocation(destination, bytes))
    return warpcheck::record_error(cudaErrorInvalidValue);
  warpcheck::use_stream(stream);
  memset(destination, byte, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaMemset(void* destination, int byte, size_t bytes) {
  return cudaMemsetAsync(destination, byte, bytes);
}

template <class Symbol>
cudaError_t cudaGetSymbolAddress(void** address, const Symbol& symbol) {
  *address = const_cast<void*>(static_cast<const volatile void*>(&symbol));
  return cudaSuccess;
}

template <class Symbol>
cudaError_t cudaMemcpyToSymbolAsync(const Symbol& symbol, const void* source, size_t bytes, size_t offset = 0,
                                    cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                    cudaStream_t stream = nullptr) {
  if (offset + bytes > sizeof(Symbol)) return warpcheck::record_error(cudaErrorInvalidValue);
  void* address;
  cudaGetSymbolAddress(&address, symbol);
  return cudaMemcpyAsync(static_cast<char*>(address) + offset, source, bytes, kind, stream);
}

template <class Symbol>
cudaError_t cudaMemcpyToSymbol(const Symbol& symbol, const void* source, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpyToSymbolAsync(symbol, source, bytes, offset, kind);
}

template <class Symbol>
cudaError_t cudaMemcpyFromSymbol(void* destination, const Symbol& symbol, size_t bytes = sizeof(Symbol),
                                 size_t offset = 0, cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  if (offset + bytes > sizeof(Symbol)) return warpcheck::record_error(cudaErrorInvalidValue);
  void* address;
  cudaGetSymbolAddress(&address, symbol);
  return cudaMemcpy(destination, static_cast<char*>(address) + offset, bytes, kind);
}
