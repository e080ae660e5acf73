// Stacks, and the switch from one to another.
#pragma once

#include <cstddef>
#include <cstdint>

#if !defined(__x86_64__) || defined(WARPCHECK_UCONTEXT)
#define WARPCHECK_PORTABLE_FIBERS
#include <ucontext.h>
#endif

namespace warpcheck {

// CUDA gives a thread at most 512 KiB of local memory. Pages that are never touched cost nothing.
constexpr size_t kStackBytes = 1 << 20;
constexpr size_t kStacksBytes = 1024 * kStackBytes;
inline char* stacks = nullptr;

inline bool is_on_a_stack(const char* address) {
  return uintptr_t(address) - uintptr_t(stacks) < kStacksBytes;
}

#ifdef WARPCHECK_PORTABLE_FIBERS
using Context = ucontext_t;
inline void switch_context(Context& from, Context& to) { swapcontext(&from, &to); }
#else
using Context = void*;  // The stack pointer; the registers lie under it.
extern "C" void warpcheck_switch_stack(Context* from, Context to);
inline void switch_context(Context& from, Context& to) { warpcheck_switch_stack(&from, to); }
#endif

// Makes `context` call `entry`, which must never return, on the stack with this number.
void prepare_context(Context& context, int stack, void (*entry)());

// Address space that takes memory only where it is touched.
char* reserve_address_space(size_t bytes);

}  // namespace warpcheck
