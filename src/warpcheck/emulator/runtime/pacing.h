// Keeps a block's threads roughly in step in their shared-memory accesses, as a GPU does.
//
// If each thread simply ran to its next barrier, a race that a GPU nearly always gets away with would
// spoil every case and hide the kernel's other faults. So under the forward schedule a thread lets the
// others catch up whenever it turns from reading to writing, or back. The other schedules do not.
#pragma once

#include "block.h"

namespace warpcheck {

// Enough for an unrolled reduction within a warp. A loop that accumulates in shared memory soon runs freely.
constexpr int kWaitsBetweenBarriers = 16;
constexpr uint8_t kReading = 1, kWriting = 2;

inline void restart_pacing(Thread& thread) {
  thread.may_go_on = 0;
  thread.waits_left = kWaitsBetweenBarriers;
}

inline void take_up(bool writes) {
  const bool is_paced = running->waits_left && this_case.is_paced;
  running->may_go_on = !is_paced ? kReading | kWriting : writes ? kWriting : kReading;
}

// A thread's first access after a barrier never waits.
inline bool goes_on_at_once(bool writes) {
  if (!running->may_go_on) take_up(writes);
  return running->may_go_on & (writes ? kWriting : kReading);
}

inline void keep_pace(bool writes) {
  if (goes_on_at_once(writes)) return;
  Thread& self = *running;
  --self.waits_left;
  block.warp_of(self).ahead |= self.lane_bit();
  suspend();
  take_up(writes);
}

}  // namespace warpcheck
