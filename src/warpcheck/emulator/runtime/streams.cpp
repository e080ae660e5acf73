// Work runs as soon as it is submitted, so streams only record where it was sent.
#include "case.h"

namespace warpcheck {
namespace {

cudaStream_t current = nullptr;
// The first stream to become current once the slow work is queued.
cudaStream_t side = nullptr;

}  // namespace

cudaStream_t current_stream() { return current; }

void set_current_stream(cudaStream_t stream) {
  current = stream;
  if (this_case.on_side_stream && !side) side = stream;
}

// Work on another stream is in order if something waits for the side stream before it, and waits again after.
void use_stream(cudaStream_t stream) {
  if (!this_case.on_side_stream || stream == side) return;
  (this_case.waited_for_side_stream ? this_case.default_stream_busy : this_case.ignored_stream) = true;
}

void wait_for_stream(cudaStream_t stream) {
  if (stream == current || stream == side) this_case.waited_for_side_stream = true;
  this_case.default_stream_busy = false;
}

WARPCHECK_EXPORT void warpcheck_wait() { wait_for_stream(current); }

WARPCHECK_EXPORT void warpcheck_set_stream(cudaStream_t stream) { set_current_stream(stream); }

WARPCHECK_EXPORT void warpcheck_set_side_stream_busy(bool busy) {
  this_case.ignored_stream |= this_case.default_stream_busy;
  this_case.on_side_stream = busy;
  side = nullptr;
  this_case.waited_for_side_stream = this_case.default_stream_busy = false;
}

}  // namespace warpcheck
