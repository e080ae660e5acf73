// A stretch of memory that device code may touch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace warpcheck {

struct Knowledge;
struct WordHistory;

// As a float of any width this is NaN, and as an integer -1.
constexpr int kPoison = 0xFF;

struct Region {
  char* begin = nullptr;
  size_t size = 0;
  WordHistory* history = nullptr;          // Null where races are not looked for.
  mutable Knowledge* knowledge = nullptr;  // Found at the first access of a sampled launch.
  bool is_shared = false;
  bool is_static = false;      // Part of a library, such as a `__device__` variable.
  const char* name = nullptr;  // Of a static shared variable.

  bool holds(const char* address, size_t bytes) const {
    const size_t offset = uintptr_t(address) - uintptr_t(begin);
    return offset < size && bytes <= size - offset;
  }

  std::string describe() const;
  std::string describe_overrun(const char* address, size_t bytes, bool writes) const;
};

}  // namespace warpcheck
