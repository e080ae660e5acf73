#include "repeating.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "case.h"

namespace warpcheck {
namespace {

// malloc gives anything this large a mapping of its own, and unmaps all of it in the end.
constexpr size_t kLeastMapped = 64 << 20;
constexpr size_t kLeastCopy = 8 << 20;

void copy_repeating(char* begin, size_t size, const char* pattern, size_t period, size_t phase) {
  if (period == 1) return void(memset(begin, *pattern, size));
  for (size_t done = 0, count; done < size; done += count, phase = 0) {
    count = std::min(size - done, period - phase);
    memcpy(begin + done, pattern + phase, count);
  }
}

// Returns how many bytes it has filled. `begin` is the start of a page.
size_t map_repeating(char* begin, size_t size, const char* pattern, size_t period, size_t phase) {
  const size_t pages = std::lcm(period, size_t(getpagesize())), copy = (kLeastCopy / pages + 1) * pages;
  const int file = copy <= size / 2 ? memfd_create("warpcheck", MFD_CLOEXEC) : -1;
  if (file < 0) return 0;
  copy_repeating(begin, copy, pattern, period, phase);
  size_t done = copy;
  if (write(file, begin, copy) == ssize_t(copy)) {
    constexpr int kFlags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    while (done + copy <= size &&
           mmap(begin + done, copy, PROT_READ | PROT_WRITE, kFlags, file, 0) != MAP_FAILED)
      done += copy;
  }
  close(file);
  return done;
}

}  // namespace

void fill_repeating(char* begin, size_t size, const char* pattern, size_t period) {
  size_t done = 0;
  if (size >= kLeastMapped) {
    done = -uintptr_t(begin) % getpagesize();
    copy_repeating(begin, done, pattern, period, 0);
    done += map_repeating(begin + done, size - done, pattern, period, done % period);
  }
  copy_repeating(begin + done, size - done, pattern, period, done % period);
}

WARPCHECK_EXPORT void warpcheck_fill(char* begin, size_t size, const char* pattern, size_t period) {
  fill_repeating(begin, size, pattern, period);
}

}  // namespace warpcheck
