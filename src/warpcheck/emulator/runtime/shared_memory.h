// Shared memory. Each variable lies alone in the middle of a wide slot, so an overrun hits nothing.
#pragma once

#include "block.h"
#include "region.h"

namespace warpcheck {

constexpr size_t kSlotBytes = 1 << 20;
constexpr size_t kSlotCount = 4096;
inline char* shared_arena = nullptr;

struct SharedSlot : Region {
  uint8_t* written = nullptr;  // One flag a byte.
  uint32_t filled_at = 0;      // The start of the block that last used it.
};

// The first is dynamic shared memory.
inline SharedSlot shared_slots[kSlotCount];
// What a block finds in shared memory.
inline int shared_fill = kPoison;

inline bool is_shared(const char* address) {
  return uintptr_t(address) - uintptr_t(shared_arena) < kSlotCount * kSlotBytes;
}

void fill_for_this_block(SharedSlot& slot);

inline SharedSlot& shared_slot(const char* address) {
  SharedSlot& slot = shared_slots[size_t(address - shared_arena) / kSlotBytes];
  if (__builtin_expect(slot.filled_at != block.started_at, 0)) fill_for_this_block(slot);
  return slot;
}

void start_shared_memory(size_t dynamic_bytes);
// Static and dynamic, as far as this launch has shown.
size_t shared_bytes_in_use();

}  // namespace warpcheck
