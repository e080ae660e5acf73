// Runs a sample of a launch's blocks where all would cost too much, and works out what is known afterwards.
//
// A thread that reads unknown memory is guessing from then on, and so is any that hears from it. Its faults
// do not count, and nothing that its block writes is known. Triton's interpreter comes here too.
#pragma once

#include <optional>

#include "knowledge.h"

namespace warpcheck {

// `words` are the launch's arguments.
void start_sample(uint64_t block_count, const std::vector<const void*>& words);
// `steps` are those that the launch has taken so far.
std::optional<uint64_t> next_sampled_block(int64_t steps);
// The steps after which the next block is cut short.
int64_t steps_for_sampled_block(int64_t steps);
// Returns whether the one who made the access is now guessing. A signal is atomic or volatile.
bool note_sampled_access(const Region& region, const char* address, size_t size, bool writes, bool is_signal);
// Blocks may be talking to each other. Returns whether some of them have not said what they should.
bool note_sampled_signal();
void end_sampled_block(bool has_finished, bool has_guessed, int threads);
bool has_left_blocks_out();
void end_sample();

}  // namespace warpcheck
