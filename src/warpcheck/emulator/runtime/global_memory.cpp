#include "global_memory.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "allocations.h"
#include "block.h"
#include "launch.h"
#include "races.h"

namespace warpcheck {
namespace {

// Tensors beyond this much history in one launch are not searched for races.
constexpr size_t kMaxHistoryBytes = 384 << 20;

// Those that this launch has touched.
std::deque<Region> regions;
size_t history_bytes;

// Asks Python for a tensor that was not allocated here, such as one that shares a NumPy array's memory.
using FindTensor = void (*)(const void* address, char** begin, size_t* size);
FindTensor find_tensor;
Region found_tensor;

const Region& remember(Region region) {
  const size_t words = region.size / 4 + 1;
  if (this_case.find_races && !region.is_static &&
      history_bytes + words * sizeof(WordHistory) <= kMaxHistoryBytes) {
    region.history = static_cast<WordHistory*>(calloc(words, sizeof(WordHistory)));
    history_bytes += words * sizeof(WordHistory);
  }
  return regions.emplace_back(region);
}

std::optional<Region> library_segment(const char* address) {
  Region segment{const_cast<char*>(address)};
  segment.is_static = dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* argument) {
        Region& wanted = *static_cast<Region*>(argument);
        for (int number = 0; number < library->dlpi_phnum; ++number) {
          const auto& header = library->dlpi_phdr[number];
          const Region candidate{reinterpret_cast<char*>(library->dlpi_addr + header.p_vaddr),
                                 header.p_memsz};
          if (header.p_type != PT_LOAD || !candidate.holds(wanted.begin, 1)) continue;
          wanted = candidate;
          return 1;
        }
        return 0;
      },
      &segment);
  return segment.is_static ? std::optional(segment) : std::nullopt;
}

bool is_mapped(const void* address) {
  const uintptr_t page = uintptr_t(address) & -uintptr_t(getpagesize());
  return msync(reinterpret_cast<void*>(page), 1, MS_ASYNC) == 0;
}

bool was_given_other_memory() {
  const auto words = parameter_words();
  return std::any_of(words.begin(), words.end(),
                     [](const void* word) { return !is_device_memory(word) && is_mapped(word); });
}

std::optional<Region> foreign_tensor(const char* address) {
  if (!find_tensor || !was_given_other_memory()) return std::nullopt;
  found_tensor = {};
  call_on_host([](const void* wanted) { find_tensor(wanted, &found_tensor.begin, &found_tensor.size); },
               address);
  return found_tensor.begin ? std::optional(found_tensor) : std::nullopt;
}

}  // namespace

const Region& search_global_region(const char* address, size_t size, bool writes) {
  for (const Region& region : regions) {
    if (region.holds(address, size)) return region;
  }
  auto region = allocation_near(address);
  if (!region) region = library_segment(address);
  if (!region) region = foreign_tensor(address);
  if (region && region->holds(address, size)) return remember(*region);
  const std::string message =
      region
          ? region->describe_overrun(address, size, writes)
          : format("%s %s %zu bytes %s", describe_running_thread().c_str(), writes ? "writes" : "reads", size,
                   uintptr_t(address) < (1 << 20)
                       ? "through a null pointer"
                       : "in no allocation: far out of bounds, freed, or host memory");
  stop({"out-of-bounds", message, {this_site()}, cudaErrorIllegalAddress});
  __builtin_unreachable();
}

void forget_global_regions() {
  for (const Region& region : regions) free(region.history);
  regions.clear();
  history_bytes = 0;
  std::fill_n(recent_regions, kRecentRegions, &no_region);
}

WARPCHECK_EXPORT void warpcheck_find_tensors_with(FindTensor find) { find_tensor = find; }

}  // namespace warpcheck
