#include "budget.h"

#include <algorithm>
#include <cmath>

#include "allocations.h"
#include "block.h"
#include "launch.h"

namespace warpcheck {
namespace {

// A generous bound on what one thread could have to do: a pass over all the launch's data for each
// count of its largest integer argument, or a product of matrices.
double most_steps_of_one_thread() {
  constexpr double kStepsPerElement = 100;
  constexpr uint32_t kLargestCount = 1 << 28;  // Above this an argument is taken for a float.
  double elements = 1, count = 1;
  for (const void* word : parameter_words()) {
    if (const auto allocation = allocation_near(word)) {
      elements += double(allocation->size) / 4;
      continue;
    }
    for (const uint32_t half : {uint32_t(uintptr_t(word)), uint32_t(uintptr_t(word) >> 32)}) {
      if (half < kLargestCount) count = std::max(count, double(half));
    }
  }
  return kStepsPerElement * elements * std::max(count, std::sqrt(elements));
}

bool is_spinning() {
  for (int id = 0; id < block.thread_count; ++id) {
    const Thread& thread = block.threads[id];
    const bool alive = block.warp_of(thread).alive & thread.lane_bit();
    if (alive && thread.fruitless_polls > kPollsOfASpin &&
        thread.fruitless_polls * 64.0 > double(thread.steps))
      return true;
  }
  return false;
}

}  // namespace

void stop_as_unaffordable(const char* what, double steps) {
  stop({"unaffordable",
        format("with %s, the case needs about %.2g emulated steps, and may take %.2g", what,
               double(this_case.steps) + steps, double(this_case.budget)),
        {},
        cudaErrorLaunchTimeout});
}

void run_out_of_steps() {
  if (!running) return;
  const dim3 grid = warpcheck_grid_size;
  const double steps = double(steps_of_running_thread());
  // Threads that loop around a barrier share the steps, so count the whole block's.
  const bool block_is_to_blame = block.fuel_at_start > this_case.budget / 2;
  if (block_is_to_blame && is_spinning() && (grid.x > 1 || grid.y > 1 || grid.z > 1)) {
    unsupported("a block that waits for another block, since blocks run one at a time");
  }
  if (block_is_to_blame && steps > most_steps_of_one_thread()) {
    stop({"hang",
          format("%s has not finished after %.2g steps, far more than its inputs explain",
                 describe_running_thread().c_str(), steps),
          {this_site()},
          cudaErrorLaunchTimeout});
  }
  stop({"unaffordable",
        format("the case needs more than its %.2g emulated steps", double(this_case.budget)),
        {},
        cudaErrorLaunchTimeout});
}

void check_projection(uint64_t blocks_done, uint64_t block_count, int64_t steps_so_far) {
  if (!this_case.open) return;
  const double blocks_left = double(block_count - blocks_done);
  const double at_least = blocks_left * block.thread_count * kStepsToStartThread;
  const double projected = blocks_left * double(steps_so_far) / double(blocks_done);
  // The first blocks are often the busiest, so a small excess must show over a larger sample.
  const double excess = projected / double(std::max<int64_t>(fuel, 1));
  const double sampled = double(steps_so_far) / double(this_case.budget);
  if (at_least > double(fuel) || (excess > 2 && sampled > 0.01) || (excess > 1.1 && sampled > 0.1)) {
    stop_as_unaffordable("a launch", double(steps_so_far) + projected);
  }
}

}  // namespace warpcheck
