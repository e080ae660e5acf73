// Finds the region of global memory that an access belongs to.
#pragma once

#include "region.h"

namespace warpcheck {

// An instruction mostly touches the tensor that it touched last time.
constexpr size_t kRecentRegions = 1024;
inline const Region no_region;
inline const Region* recent_regions[kRecentRegions];

// Stops the launch if there is none.
const Region& search_global_region(const char* address, size_t size, bool writes);

inline const Region& global_region(const char* address, size_t size, bool writes, const void* caller) {
  const Region*& recent = recent_regions[uintptr_t(caller) / 4 % kRecentRegions];
  if (__builtin_expect(!recent->holds(address, size), 0))
    recent = &search_global_region(address, size, writes);
  return *recent;
}

void forget_global_regions();

}  // namespace warpcheck
