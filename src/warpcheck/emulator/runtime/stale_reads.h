// Decides whether a read of shared memory that the block never wrote is a fault.
//
// Many right kernels load a whole tile and use only the part that they filled. So the block is undone
// and run again with other contents in shared memory, and the read counts only if the results differ.
#pragma once

#include <algorithm>
#include <cstring>

#include "region.h"
#include "warpcheck/runtime.h"

namespace warpcheck {

struct Overwritten {
  char* address;
  size_t size;
  char bytes[16];
};

// The running block's writes to global memory. A full log means that the block cannot be undone.
constexpr size_t kMaxUndo = 1 << 18;
inline Overwritten undo_log[kMaxUndo];
inline size_t undo_count;

WARPCHECK_INLINE bool log_small_write(const Region& region, char* address, size_t size) {
  if (size > sizeof(Overwritten::bytes)) return false;
  // Undoing the initializer of a static variable would leave its guard set.
  if (region.is_static) undo_count = kMaxUndo;
  if (undo_count < kMaxUndo) {
    Overwritten& entry = undo_log[undo_count++];
    entry.address = address;
    entry.size = size;
    memcpy(entry.bytes, address, size);
  }
  return true;
}

inline void log_for_undo(const Region& region, char* address, size_t size) {
  constexpr size_t kPiece = sizeof(Overwritten::bytes);
  for (size_t done = 0; done < size; done += kPiece)
    log_small_write(region, address + done, std::min(size - done, kPiece));
}

// The address may lie outside the region: on a GPU that reads a neighbour, and does not fault.
void note_stale_read(const Region& region, char* address, size_t size, const void* caller);

bool block_has_read_stale_memory();
void reset_stale_reads();
void run_block_watching_stale_reads(void (*thread)(), bool is_last);

}  // namespace warpcheck
