// What C++ leaves undefined, and this processor would do differently from a GPU.
//
// UBSan's hooks cannot change a result, so the case goes unjudged rather than judged on a wrong one.
#include "block.h"
#include "stale_reads.h"

namespace warpcheck {
namespace {

// Unwritten shared memory holds NaN and all ones. What comes of those is judged in stale_reads.cpp.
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

// nvcc lets device code carry on. The host's compiler has left nothing to return to.
WARPCHECK_EXPORT void __ubsan_handle_missing_return(void*) {
  unsupported("a function that ends without returning its value");
  __builtin_trap();
}

}  // namespace warpcheck
