// Signals raised by device code. Those of host code go on to whoever handled them before.
#pragma once

namespace warpcheck {

// Also takes back any signal for which a handler has been installed since the last call.
void catch_signals();
// Gives this host thread a stack on which to handle the overflow of a fiber's.
void prepare_thread_for_signals();

}  // namespace warpcheck
