// Fills memory with a pattern. A large stretch is mapped to one copy of it, and so costs only where written.
#pragma once

#include <cstddef>

namespace warpcheck {

void fill_repeating(char* begin, size_t size, const char* pattern, size_t period);

}  // namespace warpcheck
