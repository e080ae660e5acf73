// Work runs as soon as it is submitted, so streams only record where it was sent.
#include "case.h"

namespace warpcheck {
namespace {

cudaStream_t current = nullptr;

// The null stream, cudaStreamLegacy and cudaStreamPerThread.
bool is_default(cudaStream_t stream) { return uintptr_t(stream) <= 2; }

}  // namespace

cudaStream_t current_stream() { return current; }

void set_current_stream(cudaStream_t stream) { current = stream; }

void use_stream(cudaStream_t stream) {
  if (this_case.side_stream_busy && is_default(stream) && !is_default(current))
    this_case.ignored_stream = true;
}

// Whoever has waited for the side stream may use any stream.
void wait_for_stream(cudaStream_t stream) {
  if (stream == current) this_case.side_stream_busy = false;
}

WARPCHECK_EXPORT void warpcheck_set_stream(cudaStream_t stream) { current = stream; }

WARPCHECK_EXPORT void warpcheck_set_side_stream_busy(bool busy) { this_case.side_stream_busy = busy; }

}  // namespace warpcheck
