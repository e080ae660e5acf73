// C library functions that mean something else in device code. The linker sends kernels' calls here.
#include <cstdlib>
#include <new>

#include "block.h"

extern "C" [[noreturn]] void __assert_fail(const char*, const char*, unsigned, const char*) noexcept;

namespace warpcheck {
namespace {

void refuse_device_heap() {
  if (running) unsupported("malloc or new in device code");
}

}  // namespace

WARPCHECK_EXPORT void __wrap___assert_fail(const char* condition, const char* file, unsigned line,
                                           const char* function) {
  if (running) trap(format("device-side assert `%s` failed", condition).c_str());
  __assert_fail(condition, file, line, function);
}

WARPCHECK_EXPORT void* __wrap_malloc(size_t bytes) {
  refuse_device_heap();
  return malloc(bytes);
}

WARPCHECK_EXPORT void* __wrap__Znwm(size_t bytes) {
  refuse_device_heap();
  return operator new(bytes);
}

WARPCHECK_EXPORT void* __wrap__Znam(size_t bytes) {
  refuse_device_heap();
  return operator new[](bytes);
}

}  // namespace warpcheck
