// Makes PyTorch allocate CPU tensors through the emulator, so that the emulator knows their bounds.
#include <c10/core/Allocator.h>
#include <c10/core/CPUAllocator.h>

#include "case.h"

namespace warpcheck {
namespace {

void release_tensor(void* pointer) { release(pointer); }

struct TensorAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* data = warpcheck::allocate(bytes);
    if (bytes && !data) {
      const std::string reason = format("out of memory: tried to allocate %zu bytes", bytes);
      if (this_case.open) stop({"unaffordable", reason, {}, cudaErrorMemoryAllocation});
      TORCH_CHECK_WITH(OutOfMemoryError, false, reason);
    }
    return {data, data, release_tensor, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release_tensor; }

  void copy_data(void* destination, const void* source, size_t bytes) const override {
    default_copy_data(destination, source, bytes);
  }
};

}  // namespace

WARPCHECK_EXPORT void warpcheck_adopt_tensors() {
  static auto* allocator = new TensorAllocator;
  c10::SetCPUAllocator(allocator, /*priority=*/UINT8_MAX);
}

}  // namespace warpcheck
