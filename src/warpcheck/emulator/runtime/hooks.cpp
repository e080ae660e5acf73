// What the compiler calls at each memory access and basic block of a kernel.
//
// Kernels are compiled for ThreadSanitizer, for UBSan's alignment check and for coverage, and linked
// against these functions instead of the sanitizers' own.
#include <cmath>
#include <cstring>

#include "allocations.h"
#include "block.h"
#include "budget.h"
#include "coverage.h"
#include "global_memory.h"
#include "hooks.h"
#include "pacing.h"
#include "progress.h"
#include "races.h"
#include "sample.h"
#include "shared_memory.h"
#include "stale_reads.h"
#include "sync.h"

namespace warpcheck {
namespace {

[[gnu::cold]] void overrun_shared(const SharedSlot& slot, char* address, size_t size, bool writes,
                                  const void* caller) {
  // Past the end of the block's shared memory a GPU faults, even if the value is never used.
  const bool near = slot.begin && address >= slot.begin - 1024 && address < slot.begin + kDefaultSharedBytes;
  if (!writes && near) return note_stale_read(slot, address, size, caller);
  const std::string message = slot.begin ? slot.describe_overrun(address, size, writes)
                                         : describe_running_thread() + " goes far outside shared memory";
  stop({"out-of-bounds", message, {this_site()}, cudaErrorIllegalAddress});
}

WARPCHECK_INLINE bool is_paced(Manner manner) { return manner == kPlain && !in_atomic; }

[[gnu::noinline]] void examine(char* address, size_t size, bool writes, Manner manner, const void* caller) {
  const Region* region;
  if (is_shared(address)) {
    if (is_paced(manner)) keep_pace(writes);
    running->is_guessing |= block.has_guessed;
    SharedSlot& slot = slot_of(address);
    if (slot.filled_at != block.started_at) fill_for_this_block(slot);
    if (!slot.holds(address, size)) return overrun_shared(slot, address, size, writes, caller);
    if (writes) slot.mark_written(address, size);
    if (!slot.is_written(address, size)) note_stale_read(slot, address, size, caller);
    region = &slot;
  } else {
    const Region*& recent = recent_region(caller);
    if (!recent->holds(address, size)) recent = &search_global_region(address, size, writes);
    region = recent;
    if (writes) log_for_undo(*region, address, size);
    if (writes && recording_stores) note_store(address, size, caller);
    if (this_case.is_sampled &&
        note_sampled_access(*region, address, size, writes, in_atomic || (manner & kVolatile)))
      start_guessing();
  }
  if (watching_progress) note_touch(address, size, !region->is_shared && !writes && running->fruitless_polls);
  if (!this_case.find_races || !region->history) return;
  fuel -= kStepsToLookForRace;
  if (in_atomic) manner = scoped(kAtomic, atomic_scope);
  (writes && !in_atomic ? announce_write : check_read)(*region, address, size, manner, caller);
}

// Does all that `examine` would, for the common accesses that need no call.
WARPCHECK_INLINE bool settle_quickly(char* address, size_t size, bool writes, Manner manner,
                                     const void* caller) {
  if (!is_shared(address)) {
    const Region& region = *recent_region(caller);
    return region.holds(address, size) && (!writes || log_small_write(region, address, size));
  }
  SharedSlot& slot = slot_of(address);
  if (slot.filled_at != block.started_at || !slot.holds(address, size)) return false;
  if (is_paced(manner) && !goes_on_at_once(writes)) return false;
  if (writes) slot.mark_written(address, size);
  return writes || slot.is_written(address, size);
}

WARPCHECK_INLINE void access(const void* pointer, size_t size, bool writes, Manner manner,
                             const void* caller) {
  char* address = static_cast<char*>(const_cast<void*>(pointer));
  if (!running) return this_case.is_sampled ? note_host_access(address, size, writes) : void();
  if (is_on_a_stack(address)) return;
  --fuel;
  if (this_case.find_races | this_case.is_sampled | watching_progress | recording_stores ||
      !settle_quickly(address, size, writes, manner, caller))
    examine(address, size, writes, manner, caller);
}

// Lanes take turns at volatile accesses. That keeps them in step, as warp-synchronous code expects.
void volatile_access(const void* address, size_t size, bool writes, const void* caller,
                     Manner manner = kVolatile) {
  if (!running || is_on_a_stack(static_cast<const char*>(address))) return;
  if (writes) note_signal();
  running->fruitless_polls = writes ? 0 : running->fruitless_polls + 1;
  if (!in_atomic) pause();
  access(address, size, writes, manner, caller);
}

void copy(void* destination, const void* source, size_t size, const void* caller) {
  if (size && source) access(source, size, false, kPlain, caller);
  if (size) access(destination, size, true, kPlain, caller);
}

}  // namespace

#define WARPCHECK_ACCESS_HOOKS(prefix, size)                                \
  WARPCHECK_EXPORT void prefix##read##size(const void* address) {           \
    access(address, size, false, kPlain, WARPCHECK_CALLER);                 \
  }                                                                         \
  WARPCHECK_EXPORT void prefix##write##size(const void* address) {          \
    access(address, size, true, kPlain, WARPCHECK_CALLER);                  \
  }                                                                         \
  WARPCHECK_EXPORT void prefix##volatile_read##size(const void* address) {  \
    volatile_access(address, size, false, WARPCHECK_CALLER);                \
  }                                                                         \
  WARPCHECK_EXPORT void prefix##volatile_write##size(const void* address) { \
    volatile_access(address, size, true, WARPCHECK_CALLER);                 \
  }

WARPCHECK_ACCESS_HOOKS(__tsan_, 1)
WARPCHECK_ACCESS_HOOKS(__tsan_, 2)
WARPCHECK_ACCESS_HOOKS(__tsan_, 4)
WARPCHECK_ACCESS_HOOKS(__tsan_, 8)
WARPCHECK_ACCESS_HOOKS(__tsan_, 16)
WARPCHECK_ACCESS_HOOKS(__tsan_unaligned_, 2)
WARPCHECK_ACCESS_HOOKS(__tsan_unaligned_, 4)
WARPCHECK_ACCESS_HOOKS(__tsan_unaligned_, 8)
WARPCHECK_ACCESS_HOOKS(__tsan_unaligned_, 16)

WARPCHECK_EXPORT void __tsan_read_range(const void* address, size_t size) {
  if (size) access(address, size, false, kPlain, WARPCHECK_CALLER);
}

WARPCHECK_EXPORT void __tsan_write_range(const void* address, size_t size) {
  if (size) access(address, size, true, kPlain, WARPCHECK_CALLER);
}

// The linker sends memcpy and its kin to the `__wrap_` names; newer Clangs call the `__tsan_` ones.
#define WARPCHECK_COPY_HOOKS(prefix)                                                           \
  WARPCHECK_EXPORT void* prefix##memcpy(void* destination, const void* source, size_t size) {  \
    copy(destination, source, size, WARPCHECK_CALLER);                                         \
    return memmove(destination, source, size);                                                 \
  }                                                                                            \
  WARPCHECK_EXPORT void* prefix##memmove(void* destination, const void* source, size_t size) { \
    copy(destination, source, size, WARPCHECK_CALLER);                                         \
    return memmove(destination, source, size);                                                 \
  }                                                                                            \
  WARPCHECK_EXPORT void* prefix##memset(void* destination, int byte, size_t size) {            \
    copy(destination, nullptr, size, WARPCHECK_CALLER);                                        \
    return memset(destination, byte, size);                                                    \
  }

WARPCHECK_COPY_HOOKS(__wrap_)
WARPCHECK_COPY_HOOKS(__tsan_)

WARPCHECK_EXPORT void __sanitizer_cov_trace_pc() {
  note_block(WARPCHECK_CALLER);
  if (__builtin_expect(--fuel < alarm_fuel, 0)) answer_alarm();
}

// Integers are as far apart as a count needs to go, up or down, to get from one to the other.
#define WARPCHECK_COMPARISON_HOOK(name, T, difference)                                     \
  WARPCHECK_EXPORT void __sanitizer_cov_trace_##name(T one, T other) {                     \
    if (recording_comparisons)                                                             \
      note_operands(uintptr_t(WARPCHECK_CALLER), one, other, std::is_floating_point_v<T>); \
    if (__builtin_expect(watching_progress, 0))                                            \
      note_comparison(WARPCHECK_CALLER, std::abs(double(difference)));                     \
  }
#define WARPCHECK_INTEGER_COMPARISON_HOOKS(bytes, bits)                                                \
  WARPCHECK_COMPARISON_HOOK(cmp##bytes, int##bits##_t, int##bits##_t(uint64_t(one) - uint64_t(other))) \
  WARPCHECK_COMPARISON_HOOK(const_cmp##bytes, int##bits##_t, int##bits##_t(uint64_t(one) - uint64_t(other)))

WARPCHECK_INTEGER_COMPARISON_HOOKS(1, 8)
WARPCHECK_INTEGER_COMPARISON_HOOKS(2, 16)
WARPCHECK_INTEGER_COMPARISON_HOOKS(4, 32)
WARPCHECK_INTEGER_COMPARISON_HOOKS(8, 64)
WARPCHECK_COMPARISON_HOOK(cmpf, float, double(one) - other)
WARPCHECK_COMPARISON_HOOK(cmpd, double, one - other)

// `cases` holds their count, their width, and then their values.
WARPCHECK_EXPORT void __sanitizer_cov_trace_switch(int64_t value, const int64_t* cases) {
  double distance = INFINITY;
  for (int64_t at = 0; at < cases[0] && (recording_comparisons || watching_progress); ++at) {
    note_operands(uintptr_t(WARPCHECK_CALLER) | uint64_t(at) << kCaseShift, value, cases[2 + at], false);
    distance = std::min(distance, std::abs(double(value) - double(cases[2 + at])));
  }
  if (watching_progress) note_comparison(WARPCHECK_CALLER, distance);
}

// The start of UBSan's description of a check.
struct TypeCheck {
  const char* file;
  uint32_t line, column;
  const void* type;
  uint8_t log_alignment;
};

// Local variables are left alone: on a GPU they are mostly registers, which have no alignment.
WARPCHECK_EXPORT void __ubsan_handle_type_mismatch_v1(const TypeCheck* check, const char* address) {
  if (!running) return;
  const auto region = is_shared(address) ? std::optional<Region>(slot_of(address)) : allocation_near(address);
  if (!region || !region->size) return;
  stop({"crash",
        format("misaligned address: %s accesses a type that needs %d-byte alignment at offset %td of %s",
               describe_running_thread().c_str(), 1 << check->log_alignment, address - region->begin,
               region->describe().c_str()),
        {this_site()},
        cudaErrorMisalignedAddress});
}

void check_alignment(const void* address, size_t alignment) {
  if (!(uintptr_t(address) & (alignment - 1))) return;
  const TypeCheck check{nullptr, 0, 0, nullptr, uint8_t(__builtin_ctzl(alignment))};
  __ubsan_handle_type_mismatch_v1(&check, static_cast<const char*>(address));
}

[[gnu::noinline]] void check_access(const void* address, size_t size, bool writes, const void* caller,
                                    Manner manner) {
  manner& kVolatile ? volatile_access(address, size, writes, caller, manner)
                    : access(address, size, writes, kPlain, caller);
}

}  // namespace warpcheck
