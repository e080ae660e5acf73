// The order in which a schedule visits warps or blocks, without a table: a grid can be huge.
#pragma once

#include <cstdint>
#include <numeric>

#include "case.h"

namespace warpcheck {

class Order {
 public:
  Order(Schedule schedule, uint64_t count, uint64_t seed) : schedule_(schedule), count_(count) {
    if (schedule != Schedule::kShuffled) return;
    first_ = mix(seed) % count;
    // Any stride that is coprime with the count visits everything once.
    for (stride_ = mix(~seed) % count; std::gcd(stride_, count) != 1;) ++stride_;
  }

  uint64_t operator[](uint64_t position) const {
    if (schedule_ == Schedule::kForward) return position;
    if (schedule_ == Schedule::kReversed) return count_ - 1 - position;
    return uint64_t((first_ + __uint128_t(stride_) * position) % count_);
  }

 private:
  // The finalizer of SplitMix64.
  static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  Schedule schedule_;
  uint64_t count_;
  uint64_t first_ = 0;
  uint64_t stride_ = 1;
};

}  // namespace warpcheck
