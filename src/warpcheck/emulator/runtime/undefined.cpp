// What C++ leaves undefined, and this processor would do differently from a GPU.
//
// UBSan's hooks cannot correct a result, so the case is left unchecked to avoid a false alarm.
#include "block.h"
#include "stale_reads.h"

namespace warpcheck {
namespace {

// Unwritten shared memory holds NaN or -1. stale_reads.cpp judges what is computed from it.
void refuse_operands(const char* what) {
  if (running && !block_has_read_stale_memory()) unsupported(what);
}

}  // namespace

WARPCHECK_EXPORT void __ubsan_handle_float_cast_overflow(void*, void*) {
  refuse_operands("a cast of NaN or an out-of-range float to an integer (a GPU saturates)");
}

WARPCHECK_EXPORT void __ubsan_handle_shift_out_of_bounds(void*, void*, void*) {
  refuse_operands("a shift by a negative count, or by its operand's width or more (a GPU clamps the count)");
}

// nvcc lets device code carry on, but the host compiler emits no code to return to.
WARPCHECK_EXPORT void __ubsan_handle_missing_return(void*) {
  unsupported("a function that ends without returning its value");
  __builtin_trap();
}

}  // namespace warpcheck
