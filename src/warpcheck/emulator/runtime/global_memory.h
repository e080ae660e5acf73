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

inline const Region*& recent_region(const void* caller) {
  return recent_regions[uintptr_t(caller) / 4 % kRecentRegions];
}

void forget_global_regions();

}  // namespace warpcheck
