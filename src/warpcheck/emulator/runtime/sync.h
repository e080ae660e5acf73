// Barriers, and warp operations ("meetings" of lanes): shuffles, votes and __syncwarp.
#pragma once

#include "block.h"

namespace warpcheck {

// Wakes the lanes whose warp operation is complete, and says whether there were any.
bool settle_meetings(Warp& warp, int number);
// For when no thread can run. Returns false if that is because all have exited.
bool release_barrier();
// Lets the rest of the warp have a turn.
void pause();
// See sample.h. A thread that keeps polling would wait for ever, so its block is cut short.
void start_guessing();

inline bool in_atomic = false;

}  // namespace warpcheck
