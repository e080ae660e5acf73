// A pluggable allocator for torch that makes bad memory accesses show.
//
//   unmapped | ... poison | tensor | slack | unmapped      (guard after)
//   unmapped | tensor | slack | poison ... | unmapped      (guard before)
//
// Every fresh tensor is full of 0xFF, which is NaN in each float type. The slack is the few bytes
// that alignment adds; no page can guard those, so they are read back and compared.

#include <cstdint>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "block_pool.h"

namespace warpcheck {
namespace {

// What the widest load needs. A tensor whose size is a multiple of more is aligned to that much.
constexpr size_t kAlignment = 16;
constexpr unsigned char kPoison = 0xFF;
constexpr size_t kPoisonedMargin = 4096;
// A guard costs a small tensor a whole 2 MiB page. Beyond this many, they are only poisoned.
constexpr size_t kSmallGuardedLimit = 192;
constexpr size_t kSlackSlots = 4096;

struct Allocation {
  Block block;
  size_t size;
  bool in_graph;
};

// A graph that is being captured on the stream must not record our own copies.
bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// Makes the context current on any thread, and permits allocating while a graph is captured.
class DriverScope {
 public:
  explicit DriverScope(CUcontext context) {
    CUcontext current = nullptr;
    if (cuCtxGetCurrent(&current) == CUDA_SUCCESS && !current) cuCtxSetCurrent(context);
    cuThreadExchangeStreamCaptureMode(&mode_);
  }
  ~DriverScope() { cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

class Allocator {
 public:
  explicit Allocator(CUcontext context) : context(context), pool_(0) {
    check(cuMemAllocHost(reinterpret_cast<void**>(&slack_copies_), kSlackSlots * kAlignment),
          "cuMemAllocHost");
  }

  CUdeviceptr allocate(size_t size, CUstream stream) {
    const bool in_graph = is_capturing(stream);
    const size_t aligned = round_up(size, kAlignment);
    const bool guarded = !in_graph && (size >= pool_.page() || small_guarded_ < kSmallGuardedLimit);
    const Block block = pool_.take(aligned, guarded, stream, !in_graph && open_captures == 0);
    const CUdeviceptr end = block.base + block.capacity;
    const CUdeviceptr start = guarded && !guard_before ? end - aligned : block.base;
    const CUdeviceptr from = std::max(block.base + kPoisonedMargin, start) - kPoisonedMargin;
    const CUdeviceptr to = std::min(end, start + aligned + kPoisonedMargin);
    cuMemsetD8Async(from, kPoison, to - from, stream);  // If the device is lost, torch says so next.
    live_[start] = {block, size, in_graph};
    small_guarded_ += is_small_guarded(live_[start]);
    return start;
  }

  void release(CUdeviceptr start) {
    auto node = live_.extract(start);
    if (node.empty()) return;
    const Allocation& allocation = node.mapped();
    small_guarded_ -= is_small_guarded(allocation);
    if (allocation.in_graph) {
      held_for_graphs_.push_back(allocation.block);
      return;
    }
    if (open_captures == 0 && !is_capturing(allocation.block.stream)) {
      copy_slack(start, allocation.size, allocation.block.stream);
    }
    pool_.give(allocation.block);
  }

  void record_stream(CUdeviceptr start, CUstream stream) {
    auto found = live_.find(start);
    if (found != live_.end() && found->second.block.stream != stream) {
      found->second.block.used_on_other_streams = true;
    }
  }

  // Ends a case, once the device is idle. Returns the size of a tensor that was overrun, or 0.
  size_t finish() {
    for (const auto& [start, allocation] : live_) {
      if (!allocation.in_graph) copy_slack(start, allocation.size, nullptr);
    }
    if (live_graphs == 0) {
      for (const Block& block : std::exchange(held_for_graphs_, {})) pool_.give(block);
    }
    trim();
    compare_slack();
    if (overrun_size_ != 0) {  // A weight outlives the case, so reset it or the overrun is reported again.
      for (const auto& [start, allocation] : live_) {
        cuMemsetD8Async(start + allocation.size, kPoison, slack_of(allocation.size), nullptr);
      }
    }
    return std::exchange(overrun_size_, 0);
  }

  void trim() { pool_.wait_and_trim(kIdleBytesLimit); }
  size_t held_bytes() const { return pool_.held_bytes(); }

  std::mutex mutex;
  const CUcontext context;
  bool guard_before = false;
  int open_captures = 0;
  int live_graphs = 0;
  std::string failure;

 private:
  static size_t slack_of(size_t size) { return round_up(size, kAlignment) - size; }

  bool is_small_guarded(const Allocation& allocation) const {
    return allocation.block.guarded && allocation.size < pool_.page();
  }

  void copy_slack(CUdeviceptr start, size_t size, CUstream stream) {
    if (slack_of(size) == 0) return;
    if (copied_sizes_.size() == kSlackSlots) {
      cuCtxSynchronize();
      compare_slack();
    }
    unsigned char* slot = slack_copies_ + copied_sizes_.size() * kAlignment;
    std::memset(slot, kPoison, kAlignment);
    cuMemcpyDtoHAsync(slot, start + size, slack_of(size), stream);
    copied_sizes_.push_back(size);
  }

  void compare_slack() {
    for (size_t byte = 0; byte < copied_sizes_.size() * kAlignment && !overrun_size_; ++byte) {
      if (slack_copies_[byte] != kPoison) overrun_size_ = copied_sizes_[byte / kAlignment];
    }
    copied_sizes_.clear();
  }

  BlockPool pool_;
  std::unordered_map<CUdeviceptr, Allocation> live_;
  std::vector<Block> held_for_graphs_;  // A replay writes to these again.
  size_t small_guarded_ = 0;
  unsigned char* slack_copies_ = nullptr;
  std::vector<size_t> copied_sizes_;
  size_t overrun_size_ = 0;
};

// Never destroyed: tensors are still being freed while the process exits.
Allocator* allocator = nullptr;

template <typename Action>
auto locked(Action action) {
  std::lock_guard lock(allocator->mutex);
  DriverScope scope(allocator->context);
  return action(*allocator);
}

}  // namespace

extern "C" {

// Returns the driver's error code.
int warpcheck_open() {
  try {
    CUcontext context;
    check(cuInit(0), "cuInit");
    check(cuDevicePrimaryCtxRetain(&context, 0), "cuDevicePrimaryCtxRetain");
    DriverScope scope(context);
    allocator = new Allocator(context);
    return CUDA_SUCCESS;
  } catch (const DriverError& error) {
    return error.code;
  }
}

// torch does not check for null, so a failure has to be an exception.
void* warpcheck_malloc(size_t size, int, CUstream stream) {
  if (size == 0) return nullptr;
  return locked([&](Allocator& self) {
    try {
      return reinterpret_cast<void*>(self.allocate(size, stream));
    } catch (const DriverError& error) {
      self.failure = "could not allocate " + std::to_string(size) + " bytes: " + error.what();
      throw std::runtime_error(self.failure);
    }
  });
}

void warpcheck_free(void* start, size_t, int, CUstream) {
  locked([&](Allocator& self) { self.release(reinterpret_cast<CUdeviceptr>(start)); });
}

void warpcheck_record_stream(void* start, CUstream stream) {
  locked([&](Allocator& self) { self.record_stream(reinterpret_cast<CUdeviceptr>(start), stream); });
}

// torch also passes these three a device and a pool, which make no difference here.
void warpcheck_capture_began() {
  locked([](Allocator& self) { ++self.open_captures, ++self.live_graphs; });
}
void warpcheck_capture_ended() {
  locked([](Allocator& self) { self.open_captures = std::max(0, self.open_captures - 1); });
}
void warpcheck_graph_released() {
  locked([](Allocator& self) { self.live_graphs = std::max(0, self.live_graphs - 1); });
}

void warpcheck_begin(bool guard_before) {
  locked([&](Allocator& self) {
    self.guard_before = guard_before;
    self.open_captures = 0;
    self.failure.clear();
  });
}

void warpcheck_trim() {
  locked([](Allocator& self) { self.trim(); });
}

size_t warpcheck_finish() {
  return locked([](Allocator& self) { return self.finish(); });
}

const char* warpcheck_failure() { return allocator->failure.c_str(); }

size_t warpcheck_held_bytes() {
  return locked([](Allocator& self) { return self.held_bytes(); });
}
}

}  // namespace warpcheck
