// Hooks that instrumented host code needs, for reference counts and the like. They check nothing.
#include <cstdint>

#include "case.h"

#define WARPCHECK_UPDATE_HOOK(bits, name, builtin)                                                          \
  WARPCHECK_EXPORT uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* place, uint##bits##_t value, \
                                                               int) {                                       \
    return builtin(place, value, __ATOMIC_SEQ_CST);                                                         \
  }

#define WARPCHECK_SWAP_HOOK(bits, strength)                                                                \
  WARPCHECK_EXPORT int __tsan_atomic##bits##_compare_exchange_##strength(                                  \
      uint##bits##_t* place, uint##bits##_t* expected, uint##bits##_t value, int, int) {                   \
    return __atomic_compare_exchange_n(place, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
  }

#define WARPCHECK_ATOMIC_HOOKS(bits)                                                                    \
  WARPCHECK_EXPORT uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t* place, int) {        \
    return __atomic_load_n(place, __ATOMIC_SEQ_CST);                                                    \
  }                                                                                                     \
  WARPCHECK_EXPORT void __tsan_atomic##bits##_store(uint##bits##_t* place, uint##bits##_t value, int) { \
    __atomic_store_n(place, value, __ATOMIC_SEQ_CST);                                                   \
  }                                                                                                     \
  WARPCHECK_EXPORT uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(                           \
      uint##bits##_t* place, uint##bits##_t expected, uint##bits##_t value, int, int) {                 \
    return __sync_val_compare_and_swap(place, expected, value);                                         \
  }                                                                                                     \
  WARPCHECK_SWAP_HOOK(bits, strong)                                                                     \
  WARPCHECK_SWAP_HOOK(bits, weak)                                                                       \
  WARPCHECK_UPDATE_HOOK(bits, exchange, __atomic_exchange_n)                                            \
  WARPCHECK_UPDATE_HOOK(bits, fetch_add, __atomic_fetch_add)                                            \
  WARPCHECK_UPDATE_HOOK(bits, fetch_sub, __atomic_fetch_sub)                                            \
  WARPCHECK_UPDATE_HOOK(bits, fetch_and, __atomic_fetch_and)                                            \
  WARPCHECK_UPDATE_HOOK(bits, fetch_or, __atomic_fetch_or)                                              \
  WARPCHECK_UPDATE_HOOK(bits, fetch_xor, __atomic_fetch_xor)

WARPCHECK_ATOMIC_HOOKS(8)
WARPCHECK_ATOMIC_HOOKS(16)
WARPCHECK_ATOMIC_HOOKS(32)
WARPCHECK_ATOMIC_HOOKS(64)

WARPCHECK_EXPORT void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
WARPCHECK_EXPORT void __tsan_atomic_signal_fence(int) {}
WARPCHECK_EXPORT void __tsan_init() {}
WARPCHECK_EXPORT void __tsan_vptr_read(void**) {}
WARPCHECK_EXPORT void __tsan_vptr_update(void**, void*) {}
WARPCHECK_EXPORT void __tsan_ignore_thread_begin() {}
WARPCHECK_EXPORT void __tsan_ignore_thread_end() {}
WARPCHECK_EXPORT void __ubsan_handle_alignment_assumption(void*, void*, void*, void*) {}
