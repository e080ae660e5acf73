#include "sample.h"

#include <numeric>
#include <set>
#include <span>
#include <utility>

#include "allocations.h"
#include "case.h"

namespace warpcheck {
namespace {

constexpr uint64_t kMostSampled = 256;
// Fewer blocks than this say nothing about the others.
constexpr size_t kEnoughToCompare = 8;

struct Sample {
  uint64_t count = 0;
  int64_t allowance = 0;
  uint64_t in_order = 0;     // How many ran from the start, before any was left out.
  uint64_t sampled = 0;      // How many ran after those.
  uint64_t block = 0;        // The one that is running.
  bool is_in_doubt = false;  // Whether a block was left out, cut short or guessing.
  bool is_regular = true;    // Whether what its blocks wrote says what the others would.
  bool has_signals = false;
  bool follows_pointers = false;
  std::set<Knowledge*> given;
  std::vector<Knowledge*> written;

  uint64_t ran() const { return in_order + sampled; }
} sample;

// The last block, and then steps of the golden ratio, which spread evenly and line up with no axis.
uint64_t spread(uint64_t position, uint64_t count) {
  uint64_t stride = uint64_t(double(count) * 0.6180339887);
  while (std::gcd(stride, count) != 1) ++stride;
  return count - 1 - uint64_t(__uint128_t(stride) * position % count);
}

// The most that the blocks left out can write here. That can be told where most blocks write the same
// amount, and none more.
double bytes_of_the_others(const Knowledge& target) {
  size_t most = 0, alike = 0;
  for (const Footprint& each : target.footprints) most = std::max(most, each.bytes);
  for (const Footprint& each : target.footprints) alike += each.bytes == most;
  const bool can_tell =
      sample.is_regular && !sample.has_signals && alike >= kEnoughToCompare && 2 * alike > sample.ran();
  return can_tell ? double(most) * double(sample.count - sample.ran()) : INFINITY;
}

// Whether the first block writes lowest, the last highest, and the others in their order between them.
bool writes_in_order(Knowledge& target) {
  auto& all = target.footprints;
  const auto by = [](auto member) {
    return [member](const Footprint& one, const Footprint& other) { return one.*member < other.*member; };
  };
  std::sort(all.begin(), all.end(), by(&Footprint::block));
  return all.size() == sample.ran() && std::is_sorted(all.begin(), all.end(), by(&Footprint::low)) &&
         std::is_sorted(all.begin(), all.end(), by(&Footprint::high));
}

void settle(Knowledge& target) {
  Footprint span;
  for (const Footprint& each : target.footprints) {
    span.low = std::min(span.low, each.low);
    span.high = std::max(span.high, each.high);
    span.bytes += each.bytes;
  }
  if (sample.is_in_doubt) {
    const double most = double(span.bytes) + bytes_of_the_others(target);
    const bool falls_short = most < double(target.region.size);
    // A library's variables lie side by side, and most have nothing to do with this launch.
    if (target.region.is_static || (falls_short && writes_in_order(target))) {
      target.forget(span.low, span.high, most);
    } else {
      target.forget(0, target.region.size, most);
    }
    // A value that blocks hand to each other may not be final, whoever wrote it.
    if (sample.has_signals) return;
  }
  if (!target.is_whole) target.known.merge(target.written, span.low, span.high);
}

}  // namespace

void start_sample(uint64_t block_count, const std::vector<const void*>& words) {
  sample = {};
  sample.count = block_count;
  sample.allowance = (this_case.budget - this_case.steps) / 2;
  for (const void* word : words) {
    if (Knowledge* argument = knowledge_at(word)) sample.given.insert(argument);
  }
}

std::optional<uint64_t> next_sampled_block(int64_t steps) {
  constexpr int64_t kFewestSteps = 1 << 12;
  if (sample.ran() == sample.count || sample.allowance < kFewestSteps || this_case.stop.kind)
    return std::nullopt;
  const double projected =
      double(steps) / double(std::max<uint64_t>(sample.in_order, 1)) * double(sample.count);
  if (!sample.sampled && projected <= double(sample.allowance)) return sample.block = sample.in_order++;
  const bool has_enough =
      sample.sampled >= kEnoughToCompare ? steps > sample.allowance / 4 : steps > sample.allowance;
  if (sample.sampled == kMostSampled || (sample.sampled && has_enough)) return std::nullopt;
  sample.is_in_doubt = true;
  return sample.block = sample.in_order + spread(sample.sampled++, sample.count - sample.in_order);
}

int64_t steps_for_sampled_block(int64_t steps) {
  return std::min(sample.allowance, sample.allowance * 3 / 2 - steps);
}

bool note_sampled_signal() {
  sample.has_signals = true;
  return sample.is_in_doubt;
}

bool note_sampled_access(const Region& region, const char* address, size_t size, bool writes,
                         bool is_signal) {
  if (!region.knowledge) {
    region.knowledge = &knowledge_of(region);
    sample.follows_pointers |= !region.is_static && !sample.given.contains(region.knowledge);
  }
  Knowledge& target = *region.knowledge;
  const size_t begin = address - region.begin, end = begin + size;
  const bool hears_too_little = is_signal && note_sampled_signal();
  if (!writes) return hears_too_little || !target.knows(begin, end);
  Footprint& latest = target.latest;
  if (!latest.high && target.footprints.empty()) sample.written.push_back(&target);
  latest = {sample.block, std::min(latest.low, begin), std::max(latest.high, end),
            latest.bytes + target.written.insert(begin, end)};
  return hears_too_little;
}

void end_sampled_block(bool has_finished, bool has_guessed, int threads) {
  const bool is_in_doubt = has_guessed || !has_finished;
  sample.is_in_doubt |= is_in_doubt;
  sample.is_regular &= has_finished;
  for (Knowledge* target : sample.written) {
    const Footprint own = std::exchange(target->latest, {});
    if (!own.high) continue;
    target->footprints.push_back(own);
    if (is_in_doubt) target->written.erase(own.low, own.high);
    // How much a block writes may hang on the values that it lacks, but hardly if all its threads write.
    sample.is_regular &= !has_guessed || own.bytes % threads == 0;
  }
}

bool has_left_blocks_out() { return sample.ran() < sample.count; }

void end_sample() {
  sample.is_in_doubt |= has_left_blocks_out();
  this_case.blocks += sample.count;
  this_case.blocks_run += sample.ran();
  this_case.is_partial |= sample.is_in_doubt;
  // A block that did not run may be the only one to write to an argument, or to what one points to.
  if (sample.is_in_doubt && sample.follows_pointers) forget_everything();
  for (Knowledge* argument : sample.given) {
    if (sample.is_in_doubt && argument->footprints.empty() && !argument->is_constant) argument->forget();
  }
  for (Knowledge* target : sample.written) {
    settle(*target);
    target->is_constant = false;
    target->written.clear();
    target->footprints = {};
  }
}

// The same, for Triton's interpreter. Its programs count as blocks of one thread.

WARPCHECK_EXPORT void warpcheck_start_sample(uint64_t programs, const void* const* tensors, size_t count) {
  start_sample(programs, std::vector<const void*>(tensors, tensors + count));
}

WARPCHECK_EXPORT int64_t warpcheck_next_program(int64_t steps, int64_t* steps_for_it) {
  *steps_for_it = steps_for_sampled_block(steps);
  return int64_t(next_sampled_block(steps).value_or(-1));
}

WARPCHECK_EXPORT bool warpcheck_note_accesses(const char* const* addresses, size_t count, size_t width,
                                              bool writes, bool is_signal) {
  bool guesses = false;
  Region region;
  for (const char* address : std::span(addresses, count)) {
    if (!region.holds(address, width)) region = allocation_near(address).value_or(Region{});
    if (!region.holds(address, width)) continue;
    if (is_signal) guesses |= note_sampled_access(region, address, width, false, true);
    guesses |= note_sampled_access(region, address, width, writes, is_signal);
  }
  return guesses;
}

WARPCHECK_EXPORT void warpcheck_end_program(bool has_finished, bool has_guessed) {
  end_sampled_block(has_finished, has_guessed, 1);
}

WARPCHECK_EXPORT void warpcheck_end_sample(int64_t steps) {
  end_sample();
  this_case.steps += steps;
}

}  // namespace warpcheck
