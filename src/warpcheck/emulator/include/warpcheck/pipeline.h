// cuda_pipeline.h. A copy is done at once, so a missing wait goes unnoticed.
#pragma once

#include <string.h>

#include "warpcheck/runtime.h"

WARPCHECK_INLINE void __pipeline_memcpy_async(void* destination, const void* source, size_t bytes,
                                              size_t zeros = 0) {
  if ((uintptr_t(destination) | uintptr_t(source)) % bytes)
    warpcheck::trap("misaligned address of an asynchronous copy");
  memcpy(destination, source, bytes - zeros);
  memset(static_cast<char*>(destination) + bytes - zeros, 0, zeros);
}
WARPCHECK_INLINE void __pipeline_commit() {}
WARPCHECK_INLINE void __pipeline_wait_prior(size_t) {}
