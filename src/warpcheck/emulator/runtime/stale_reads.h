// Decides whether a read of shared memory that the block never wrote is a fault.
//
// Many right kernels load a whole tile and use only the part that they filled. So the block is undone
// and run again with other contents in shared memory, and the read counts only if the results differ.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "region.h"

namespace warpcheck {

struct Overwritten {
  char* address;
  uint64_t bytes;
  size_t size;
};

// The running block's writes to global memory, unless there were too many or one cannot be undone.
constexpr size_t kMaxUndo = 1 << 20;
inline std::vector<Overwritten> undo_log;
inline bool can_undo;

inline void log_for_undo(const Region& region, char* address, size_t size) {
  can_undo &= !region.is_static && undo_log.size() < kMaxUndo;
  for (size_t done = 0; can_undo && done < size; done += sizeof(uint64_t)) {
    Overwritten entry{address + done, 0, size - done < sizeof(uint64_t) ? size - done : sizeof(uint64_t)};
    memcpy(&entry.bytes, entry.address, entry.size);
    undo_log.push_back(entry);
  }
}

// The address may lie outside the region: on a GPU that reads a neighbour, and does not fault.
void note_stale_read(const Region& region, char* address, size_t size, const void* caller);

void reset_stale_reads();
void run_block_watching_stale_reads(void (*thread)(), bool is_last);

}  // namespace warpcheck
