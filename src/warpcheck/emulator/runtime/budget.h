// Budgets count emulated steps, so the speed of the machine never changes a verdict.
#pragma once

#include <cstdint>

namespace warpcheck {

// Tells a hang from a case that is merely too large, and stops the launch.
void run_out_of_steps();
// Stops the launch as soon as the blocks so far show that the rest cannot be afforded.
void check_projection(uint64_t blocks_done, uint64_t block_count, int64_t steps_so_far);
void stop_as_unaffordable(const char* what, double steps);

}  // namespace warpcheck
