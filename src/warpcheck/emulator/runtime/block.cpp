#include "block.h"

#include <algorithm>
#include <utility>

#include "async_copies.h"
#include "budget.h"
#include "named_barriers.h"
#include "order.h"
#include "pacing.h"
#include "races.h"
#include "sync.h"

namespace warpcheck {

uint3 warpcheck_thread_index, warpcheck_block_index;
dim3 warpcheck_block_size, warpcheck_grid_size;

namespace {

// Lanes that keep pausing may be waiting for another warp, which must get its turn.
constexpr int kPausesPerTurn = 64;

Context host;
void (*thread_body)();
void (*host_task)(const void*);
const void* host_task_argument;
int64_t fuel_at_resume;

int warp_order[kMaxThreads / kWarpSize];
int turn;
int pauses_this_turn;
uint64_t rounds;

int free_stacks[kMaxThreads];
int free_stack_count;
int stacks_in_use;

void start_round() {
  const Order order(this_case.schedule, block.warp_count, ++rounds);
  for (int position = 0; position < block.warp_count; ++position) warp_order[position] = int(order[position]);
  turn = 0;
}

bool can_run(Warp& warp, int number) {
  if (warp.ready) return true;
  if (warp.ahead) return false;
  if ((warp.meeting | warp.asking_who_is_active) && settle_meetings(warp, number)) return true;
  if (!warp.paused || ++pauses_this_turn > kPausesPerTurn) return false;
  std::swap(warp.ready, warp.paused);
  return true;
}

// Says whether any thread is still short of the barrier.
bool end_round() {
  bool under_way = false;
  for (int number = 0; number < block.warp_count; ++number) {
    Warp& warp = block.warps[number];
    warp.ready = std::exchange(warp.ahead, 0);
    under_way |= warp.ready || warp.paused;
  }
  return under_way;
}

WARPCHECK_INLINE Thread* take_ready_lane(int number) {
  Warp& warp = block.warps[number];
  const int lane = __builtin_ctz(warp.ready);
  warp.ready &= warp.ready - 1;
  return &block.threads[number * kWarpSize + lane];
}

[[gnu::noinline]] Thread* next_thread_of_any_warp() {
  for (;;) {
    for (; turn < block.warp_count; ++turn, pauses_this_turn = 0) {
      const int number = warp_order[turn];
      if (can_run(block.warps[number], number)) return take_ready_lane(number);
    }
    if (!end_round() && !release_barrier()) return nullptr;
    start_round();
  }
}

// Null once every thread has exited.
WARPCHECK_INLINE Thread* next_thread() {
  const int number = warp_order[turn];
  return block.warps[number].ready ? take_ready_lane(number) : next_thread_of_any_warp();
}

void enter(Thread& thread) {
  running = &thread;
  warpcheck_thread_index = thread.index;
  fuel_at_resume = fuel;
}

[[noreturn]] void run_threads();

[[gnu::noinline]] void give_stack(Thread& thread) {
  thread.stack = free_stack_count ? free_stacks[--free_stack_count] : stacks_in_use++;
  prepare_context(thread.context, thread.stack, run_threads);
}

WARPCHECK_INLINE void resume(Context& from, Thread& thread) {
  if (thread.stack < 0) give_stack(thread);
  enter(thread);
  switch_context(from, thread.context);
}

// Threads that never wait run one after another on one stack, with no switch between them.
void run_threads() {
  for (;;) {
    fuel -= kStepsToStartThread;
    thread_body();
    settle_write();
    Thread& done = *running;
    block.warp_of(done).alive &= ~done.lane_bit();
    done.synced_at = UINT32_MAX;
    Thread* next = next_thread();
    if (!next) abandon_block();
    if (next->stack >= 0) {
      free_stacks[free_stack_count++] = done.stack;
      resume(done.context, *next);
    }
    next->stack = done.stack;
    enter(*next);
  }
}

void run_from_host() {
  start_round();
  resume(host, *next_thread());
  while (Thread* caller = running) {
    running = nullptr;
    host_task(host_task_argument);
    running = caller;
    switch_context(host, caller->context);
  }
}

}  // namespace

void shape_block(dim3 size) {
  warpcheck_block_size = size;
  block.thread_count = int(size.x * size.y * size.z);
  block.warp_count = (block.thread_count + kWarpSize - 1) / kWarpSize;
  uint16_t id = 0;
  for (unsigned z = 0; z < size.z; ++z) {
    for (unsigned y = 0; y < size.y; ++y) {
      for (unsigned x = 0; x < size.x; ++x, ++id) {
        block.threads[id].index = {x, y, z};
        block.threads[id].id = id;
      }
    }
  }
}

void run_block(void (*thread)()) {
  thread_body = thread;
  for (int id = 0; id < block.thread_count; ++id) {
    Thread& fresh = block.threads[id];
    fresh.stack = -1;
    fresh.is_guessing = false;
    fresh.share = nullptr;
    restart_pacing(fresh);
    fresh.steps = fresh.synced_at = fresh.fruitless_polls = 0;
  }
  for (int number = 0; number < block.warp_count; ++number) {
    Warp& warp = block.warps[number];
    const int lanes = std::min(kWarpSize, block.thread_count - number * kWarpSize);
    warp.alive = warp.ready = ~0u >> (kWarpSize - lanes);
    warp.paused = warp.ahead = warp.meeting = warp.asking_who_is_active = 0;
  }
  block.arriving = {};
  reset_named_barriers();
  drop_copies();
  block.fuel_at_start = fuel;
  block.was_cut_short = block.has_guessed = false;
  set_alarm();
  block.started_at = block.synced_at = ++sync_clock;
  free_stack_count = stacks_in_use = pauses_this_turn = 0;
  // A block's schedule depends on its index alone, so that it can be run again.
  rounds = uint64_t(warpcheck_block_index.x + 31 * warpcheck_block_index.y) << 32;
  run_from_host();
}

void leave_block() {
  settle_write();
  Thread& self = *std::exchange(running, nullptr);
  self.steps += fuel_at_resume - fuel;
  block.warp_of(self).ahead |= self.lane_bit();
  block.was_cut_short = true;
  switch_context(self.context, host);
}

void continue_block() {
  bool is_taken[kMaxThreads] = {};
  for (int id = 0; id < block.thread_count; ++id) {
    if (block.has_stack(block.threads[id])) is_taken[block.threads[id].stack] = true;
  }
  free_stack_count = pauses_this_turn = 0;
  for (stacks_in_use = 0; stacks_in_use < block.thread_count; ++stacks_in_use) {
    if (!is_taken[stacks_in_use]) free_stacks[free_stack_count++] = stacks_in_use;
  }
  block.fuel_at_start = fuel;
  block.was_cut_short = false;
  set_alarm();
  run_from_host();
}

void abandon_block() {
  Thread& last = *running;
  running = nullptr;
  switch_context(last.context, host);
  __builtin_unreachable();
}

void cut_block_short() {
  block.was_cut_short = true;
  in_atomic = write_announced = false;
  abandon_block();
}

void suspend() {
  settle_write();
  Thread& self = *running;
  fuel -= kStepsToSwitch;
  self.steps += fuel_at_resume - fuel;
  Thread& next = *next_thread();
  &next == &self ? enter(self) : resume(self.context, next);
  self.is_guessing |= block.has_guessed;
}

void call_on_host(void (*task)(const void*), const void* argument) {
  host_task = task;
  host_task_argument = argument;
  switch_context(running->context, host);
}

int64_t steps_of_running_thread() { return running->steps + fuel_at_resume - fuel; }

bool on_device() { return running; }

long long steps_taken() { return running ? steps_of_running_thread() : 0; }

std::string describe_running_thread() {
  const uint3 thread = warpcheck_thread_index, group = warpcheck_block_index;
  return format("thread (%u, %u, %u) of block (%u, %u, %u)", thread.x, thread.y, thread.z, group.x, group.y,
                group.z);
}

}  // namespace warpcheck
