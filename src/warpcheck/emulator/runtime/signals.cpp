#include "signals.h"

#include <signal.h>
#include <ucontext.h>

#include <utility>

#include "block.h"

namespace warpcheck {
namespace {

struct sigaction earlier_handlers[NSIG];

#ifdef __x86_64__
// A GPU's integer division does not trap: by zero it gives all ones. Steps over a DIV or IDIV.
bool skip_division(void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* code = reinterpret_cast<const uint8_t*>(registers[REG_RIP]);
  if (*code == 0x66) ++code;           // Operand size.
  if ((*code & 0xF0) == 0x40) ++code;  // REX.
  if ((*code++ & 0xFE) != 0xF6) return false;
  const int mode = *code >> 6, operand = *code & 7;
  ++code;
  const int base = mode != 3 && operand == 4 ? *code++ & 7 : operand;
  code += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
  registers[REG_RIP] = greg_t(code);
  registers[REG_RAX] = registers[REG_RDX] = -1;
  return true;
}
#else
bool skip_division(void*) { return false; }
#endif

void on_signal(int number, siginfo_t* details, void* context) {
  if (!running) {
    sigaction(number, &earlier_handlers[number], nullptr);
    if (details->si_code <= 0) raise(number);  // Sent by a process, so it will not recur on return.
    return;
  }
  if (number == SIGFPE && skip_division(context)) return;
  // No backtrace: the stack is not to be trusted.
  stop({"crash",
        describe_running_thread() + " overran a local array or overflowed its stack",
        {},
        cudaErrorIllegalAddress});
}

}  // namespace

void catch_signals() {
  struct sigaction ours = {};
  ours.sa_sigaction = on_signal;
  // The handler may never return, so it must not block its signal.
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) {
    struct sigaction earlier;
    sigaction(number, &ours, &earlier);
    if (earlier.sa_sigaction != on_signal) earlier_handlers[number] = earlier;
  }
}

void prepare_thread_for_signals() {
  constexpr size_t kBytes = 256 << 10;
  thread_local bool prepared = false;
  if (std::exchange(prepared, true)) return;
  stack_t stack = {};
  stack.ss_sp = reserve_address_space(kBytes);
  stack.ss_size = kBytes;
  sigaltstack(&stack, nullptr);
}

}  // namespace warpcheck
