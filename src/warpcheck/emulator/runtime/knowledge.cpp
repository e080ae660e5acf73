#include "knowledge.h"

#include <map>

#include "allocations.h"
#include "case.h"

namespace warpcheck {
namespace {

// Never destroyed, like the allocations that it describes.
auto& by_begin = *new std::map<const char*, Knowledge>;

// Null where nothing has been recorded, and so all is known.
Knowledge* recorded_at(const void* pointer) {
  const char* address = static_cast<const char*>(pointer);
  const auto after = by_begin.upper_bound(address);
  if (after == by_begin.begin() || !std::prev(after)->second.region.holds(address, 1)) return nullptr;
  return &std::prev(after)->second;
}

bool is_known(const void* address, size_t bytes) {
  const Knowledge* found = recorded_at(address);
  if (!found) return true;
  const size_t offset = static_cast<const char*>(address) - found->region.begin;
  return found->knows(offset, std::min(offset + bytes, found->region.size));
}

// The host code may run on for a while, and is less likely to crash on a one than on poison.
void stop_host(void* result, size_t size) {
  stop({kUndetermined, "", {}, cudaSuccess});
  memset(result, 0, size);
  *static_cast<char*>(result) = 1;
}

}  // namespace

void Knowledge::forget(size_t begin, size_t end, double bytes) {
  if (end - begin == region.size) {
    known.clear();
  } else {
    if (is_whole) known.insert(0, region.size);
    known.erase(begin, end);
  }
  is_whole = is_constant = false;
  most_written += bytes;
}

Knowledge& knowledge_of(const Region& region) {
  return by_begin.try_emplace(region.begin, region).first->second;
}

Knowledge* knowledge_at(const void* address) {
  const auto allocation = allocation_near(address);
  return allocation ? &knowledge_of(*allocation) : nullptr;
}

void drop_knowledge(const void* begin) { by_begin.erase(static_cast<const char*>(begin)); }

void forget_everything() {
  for (const Region& allocation : all_allocations()) {
    if (Knowledge& each = knowledge_of(allocation); !each.is_constant) each.forget();
  }
}

bool is_whole(const void* address) {
  const Knowledge* found = recorded_at(address);
  return !found || found->is_whole;
}

void forget_allocation(const void* address) {
  if (Knowledge* found = this_case.is_sampled ? knowledge_at(address) : nullptr) found->forget();
  this_case.is_partial |= this_case.is_sampled;
}

void note_host_access(char* address, size_t size, bool writes) {
  Knowledge* found = recorded_at(address);
  if (!found || found->is_whole || !found->region.holds(address, size)) return;
  const size_t offset = address - found->region.begin;
  if (!writes) {
    if (!found->region.is_static && !found->knows(offset, offset + size)) stop_host(address, size);
  } else if (size == found->region.size) {
    drop_knowledge(address);
  } else {
    found->known.insert(offset, offset + size);
  }
}

bool copy_memory(void* destination, const void* source, size_t bytes) {
  if (is_known(source, bytes)) {
    memmove(destination, source, bytes);
    note_host_access(static_cast<char*>(destination), bytes, true);
  } else if (is_device_memory(destination)) {
    forget_allocation(destination);
  } else {
    stop_host(destination, bytes);
    return false;
  }
  return true;
}

WARPCHECK_EXPORT void warpcheck_keep_constant(const void* address) {
  if (Knowledge* found = knowledge_at(address)) found->is_constant = true;
}

WARPCHECK_EXPORT void warpcheck_forget(const void* address) { forget_allocation(address); }

WARPCHECK_EXPORT void warpcheck_know_whole(const void* begin) { drop_knowledge(begin); }

WARPCHECK_EXPORT bool warpcheck_is_whole(const void* address) { return is_whole(address); }

WARPCHECK_EXPORT double warpcheck_most_written(const void* address) {
  const Knowledge* found = recorded_at(address);
  return found ? found->most_written : 0;
}

WARPCHECK_EXPORT void warpcheck_give_up_sample() { stop({kUndetermined, "", {}, cudaSuccess}); }

// Lists elements of the allocation that are known. Where more than `most` are, they are spread evenly.
WARPCHECK_EXPORT size_t warpcheck_list_known(const void* begin, size_t width, int64_t* elements,
                                             size_t most) {
  const Knowledge& found = *recorded_at(begin);
  size_t stretches = 0, seen = 0, count = 0;
  found.known.each_stretch([&](size_t) { ++stretches; });
  const size_t step = (stretches * (64 / width) / most + 1) | 1;
  found.known.each_stretch([&](size_t start) {
    if (seen++ % step) return;
    for (size_t at = start; at < start + 64 && count < most; at += width) {
      if (found.known.holds(at, at + width)) elements[count++] = int64_t(at / width);
    }
  });
  return count;
}

WARPCHECK_EXPORT void warpcheck_are_known(const char* begin, size_t width, const int64_t* elements,
                                          size_t count, bool* answers) {
  for (size_t at = 0; at < count; ++at) answers[at] = is_known(begin + elements[at] * width, width);
}

WARPCHECK_EXPORT void warpcheck_know(char* begin, size_t width, const int64_t* elements, size_t count) {
  for (size_t at = 0; at < count; ++at)
    recorded_at(begin)->known.insert(elements[at] * width, (elements[at] + 1) * width);
}

}  // namespace warpcheck
