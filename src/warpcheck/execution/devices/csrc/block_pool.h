// Blocks of device memory, kept for reuse. A guarded block has unmapped addresses on both sides.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace warpcheck {

// Addresses cost nothing, and a wide gap also catches an index that is off by many rows.
constexpr size_t kGapBytes = size_t{64} << 20;
constexpr size_t kIdleBytesLimit = size_t{512} << 20;
constexpr size_t kSmallestPlainBlock = 512;

struct DriverError : std::runtime_error {
  DriverError(CUresult code, const char* call)
      : std::runtime_error(code == CUDA_ERROR_OUT_OF_MEMORY
                               ? "out of memory"
                               : std::string(call) + " returned " + std::to_string(code)),
        code(code) {}
  CUresult code;
};

inline void check(CUresult code, const char* call) {
  if (code != CUDA_SUCCESS) throw DriverError(code, call);
}

inline size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

struct Block {
  CUdeviceptr base = 0;
  size_t capacity = 0;
  bool guarded = false;
  // While work that uses the block may be queued, only the same stream can safely have it again.
  bool in_flight = false;
  bool used_on_other_streams = false;
  CUstream stream = nullptr;
};

class BlockPool {
 public:
  explicit BlockPool(int device) {
    properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties_.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
    check(cuMemGetAllocationGranularity(&page_, &properties_, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
          "cuMemGetAllocationGranularity");
  }

  size_t page() const { return page_; }
  size_t held_bytes() const { return held_bytes_; }

  // `may_wait` is false while a graph is being captured, when waiting for the device is an error.
  Block take(size_t size, bool guarded, CUstream stream, bool may_wait) {
    const size_t capacity = capacity_for(size, guarded);
    auto& shelf = idle_[{guarded, capacity}];
    auto found = std::find_if(shelf.rbegin(), shelf.rend(), [&](const Block& block) {
      return !block.in_flight || (block.stream == stream && !block.used_on_other_streams);
    });
    Block block{0, capacity, guarded, true, false, stream};
    if (found != shelf.rend()) {
      block.base = found->base;
      shelf.erase(std::next(found).base());
      idle_bytes_ -= capacity;
      return block;
    }
    if (may_wait && idle_bytes_ > kIdleBytesLimit) wait_and_trim(kIdleBytesLimit / 2);
    try {
      block.base = create(capacity, guarded);
    } catch (const DriverError& error) {
      if (error.code != CUDA_ERROR_OUT_OF_MEMORY || !may_wait) throw;
      wait_and_trim(0);
      block.base = create(capacity, guarded);
    }
    held_bytes_ += capacity;
    return block;
  }

  void give(const Block& block) {
    idle_[{block.guarded, block.capacity}].push_back(block);
    idle_bytes_ += block.capacity;
  }

  // Waits for the device, then frees idle blocks, the largest first, until `keep` bytes are left.
  void wait_and_trim(size_t keep) {
    if (cuCtxSynchronize() != CUDA_SUCCESS) return;
    for (auto shelf = idle_.rbegin(); shelf != idle_.rend(); ++shelf) {
      auto& blocks = shelf->second;
      for (; idle_bytes_ > keep && !blocks.empty(); blocks.pop_back()) destroy(blocks.back());
      for (Block& block : blocks) block.in_flight = false;
    }
  }

 private:
  // Sizes are rounded up by at most an eighth, so that a nearby size can reuse the block.
  size_t capacity_for(size_t size, bool guarded) const {
    size_t step = guarded ? page_ : kSmallestPlainBlock;
    while (step * 16 <= size) step *= 2;
    return round_up(size, step);
  }

  CUdeviceptr create(size_t capacity, bool guarded) {
    CUdeviceptr start = 0;
    if (!guarded) {
      check(cuMemAlloc(&start, capacity), "cuMemAlloc");
      return start;
    }
    CUmemGenericAllocationHandle memory;
    check(cuMemCreate(&memory, capacity, &properties_, 0), "cuMemCreate");
    const CUmemAccessDesc access{properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult code = cuMemAddressReserve(&start, capacity + 2 * kGapBytes, 0, 0, 0);
    const CUdeviceptr base = start + kGapBytes;
    if (code == CUDA_SUCCESS) code = cuMemMap(base, capacity, 0, memory, 0);
    if (code == CUDA_SUCCESS) code = cuMemSetAccess(base, capacity, &access, 1);
    cuMemRelease(memory);  // The mapping keeps it alive.
    if (code != CUDA_SUCCESS && start != 0) unmap(base, capacity);
    check(code, "mapping a guarded block");
    return base;
  }

  void destroy(const Block& block) {
    block.guarded ? unmap(block.base, block.capacity) : void(cuMemFree(block.base));
    idle_bytes_ -= block.capacity;
    held_bytes_ -= block.capacity;
  }

  static void unmap(CUdeviceptr base, size_t capacity) {
    cuMemUnmap(base, capacity);
    cuMemAddressFree(base - kGapBytes, capacity + 2 * kGapBytes);
  }

  CUmemAllocationProp properties_{};
  size_t page_ = 0;
  size_t idle_bytes_ = 0;
  size_t held_bytes_ = 0;
  std::map<std::pair<bool, size_t>, std::vector<Block>> idle_;
};

}  // namespace warpcheck
