// Checks a launch against CUDA's limits, and runs its blocks one after another.
#pragma once

#include <vector>

namespace warpcheck {

// The running kernel's arguments, eight bytes at a time. Its pointers are among them.
std::vector<const void*> parameter_words();

}  // namespace warpcheck
