// Which bytes of global memory hold what a GPU would have put there, while launches run only in part.
//
// The others are unknown: work that was left out may have written them.
#pragma once

#include <cmath>
#include <vector>

#include "byte_set.h"
#include "region.h"

namespace warpcheck {

// What one block wrote in one region: so many different bytes, between these offsets.
struct Footprint {
  uint64_t block = 0;
  size_t low = SIZE_MAX, high = 0, bytes = 0;
};

struct Knowledge {
  explicit Knowledge(const Region& of) : region(of), known(of.size), written(of.size) {}

  Region region;
  bool is_whole = true;
  // An input or a weight. Blocks that do not run are taken to leave it alone, unless one that runs does not.
  bool is_constant = false;
  ByteSet known;            // Where it is not whole.
  double most_written = 0;  // The most that can have been written by work that did not run whole.

  // By the running launch.
  ByteSet written;
  std::vector<Footprint> footprints;
  Footprint latest;

  bool knows(size_t begin, size_t end) const {
    return is_whole || known.holds(begin, end) || written.holds(begin, end);
  }
  // Makes a range unknown, in which up to `bytes` may have been written.
  void forget(size_t begin, size_t end, double bytes = INFINITY);
  void forget() { forget(0, region.size); }
};

Knowledge& knowledge_of(const Region& region);
// Null outside any allocation.
Knowledge* knowledge_at(const void* address);
void drop_knowledge(const void* begin);
void forget_everything();

// Of the allocation that holds this address. Unless the case is sampled, all is known and stays so.
bool is_whole(const void* address);
void forget_allocation(const void* address);

// The host cannot go on from unknown memory, so reading any ends what the case can show.
void note_host_access(char* address, size_t size, bool writes);

}  // namespace warpcheck
