// Device memory: every tensor of the process, and whatever cudaMalloc returns.
#pragma once

#include <optional>
#include <vector>

#include "region.h"

namespace warpcheck {

// The allocation that holds this address, or whose padding does.
std::optional<Region> allocation_near(const void* address);
std::vector<Region> all_allocations();

}  // namespace warpcheck
