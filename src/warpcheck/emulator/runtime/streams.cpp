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

// Work on the default stream is in order if the host waits for the side stream before it, and waits again
// after.
void use_stream(cudaStream_t stream) {
  if (!this_case.on_side_stream || !is_default(stream) || is_default(current)) return;
  (this_case.waited_for_side_stream ? this_case.default_stream_busy : this_case.ignored_stream) = true;
}

void wait_for_stream(cudaStream_t stream) {
  if (stream == current) this_case.waited_for_side_stream = true;
  this_case.default_stream_busy = false;
}

WARPCHECK_EXPORT void warpcheck_wait() { wait_for_stream(current); }

WARPCHECK_EXPORT void warpcheck_set_stream(cudaStream_t stream) { current = stream; }

WARPCHECK_EXPORT void warpcheck_set_side_stream_busy(bool busy) {
  this_case.ignored_stream |= this_case.default_stream_busy;
  this_case.on_side_stream = busy;
  this_case.waited_for_side_stream = this_case.default_stream_busy = false;
}

}  // namespace warpcheck
