// PTX's instructions on memory and among threads.
#include <cuda_pipeline.h>

#include "entry.cuh"

__device__ uint32_t shared_address(const void* pointer) {
  return uint32_t(__cvta_generic_to_shared(pointer));
}

// Reverses groups of four by way of shared memory. `n` moves the load, in floats.
__global__ void vectors_kernel(ARGUMENTS) {
  __shared__ float4 staged[32];
  float4 v;
  uint64_t policy;
  asm volatile(
      "prefetch.global.L2 [%0]; prefetchu.L1 [%0]; cp.async.bulk.prefetch.L2.global [%0], 16;" ::"l"(x));
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.L2::128B.v4.f32 {%0, %1, %2, %3}, [%4], %5;"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "l"(x + 4 * threadIdx.x + n), "l"(policy));
  uint32_t base;
  asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }" : "=r"(base) : "l"(staged));
  asm volatile("st.shared.v4.f32 [%0], {%4, %3, %2, %1};" ::"r"(base + 16 * threadIdx.x), "f"(v.x), "f"(v.y),
               "f"(v.z), "f"(v.w)
               : "memory");
  if (x[0] >= 0) asm volatile("bar.sync 0;" ::: "memory");
  uint64_t first, second;
  asm volatile("ld.shared::cta.v2.b64 {%0, %1}, [%2+496];"
               : "=l"(first), "=l"(second)
               : "r"(shared_address(staged) - 16 * threadIdx.x)
               : "memory");
  asm volatile("st.global.cs.b64 [%0], %1; st.b64 [%0+8], %2;" ::"l"(y + 4 * threadIdx.x), "l"(first),
               "l"(second)
               : "memory");
}
ENTRY(vectors)

__global__ void narrow_kernel(ARGUMENTS) {
  __shared__ float cell;
  int* out = reinterpret_cast<int*>(y);
  asm volatile("ld.global.cg.s8 %0, [%2+3]; ld.volatile.global.u16 %1, [%2+2];"
               : "=r"(out[0]), "=r"(out[1])
               : "l"(x));
  asm volatile("st.global.u8 [%0+9], %1;" ::"l"(y), "r"(0x1234) : "memory");
  float* generic;
  asm("cvta.shared.u64 %0, %1;" : "=l"(generic) : "l"(__cvta_generic_to_shared(&cell)));
  out[3] = generic == &cell && __cvta_shared_to_generic(shared_address(&cell)) == &cell;
  asm("{ .reg .pred p; isspacep.shared p, %1; selp.s32 %0, 1, 0, p; }" : "=r"(out[4]) : "l"(generic));
  out[5] = __isGlobal(x) + 2 * __isShared(x);
  asm volatile("ldu.global.b32 %0, [%2]; ld.global.cv.b32 %1, [%2];" : "=r"(out[6]), "=r"(out[7]) : "l"(x));
}
ENTRY(narrow)

__global__ void atomics_kernel(ARGUMENTS) {
  __shared__ unsigned tickets;
  const int t = threadIdx.x;
  if (t == 0) tickets = 0;
  __syncthreads();
  unsigned ticket, old;
  asm volatile("atom.shared.add.u32 %0, [%1], 1;" : "=r"(ticket) : "r"(shared_address(&tickets)));
  asm volatile("red.global.add.f32 [%0], %1;" ::"l"(y), "f"(float(ticket)));
  asm volatile("red.global.add.noftz.f16x2 [%0+4], %1;" ::"l"(y), "r"(0x40003C00));
  asm volatile("red.global.add.v2.f32 [%0+8], {%1, %2};" ::"l"(y), "f"(x[t]), "f"(-1.0f));
  asm volatile("red.relaxed.gpu.global.min.s32 [%0+16], %1;" ::"l"(y), "r"(5 - t));
  asm volatile("red.global.max.u32 [%0+20], %1;" ::"l"(y), "r"(5 - t));
  asm volatile("red.global.inc.u32 [%0+24], 9; red.global.dec.u32 [%0+28], 9;" ::"l"(y));
  asm volatile("red.global.or.b32 [%0+32], %1; red.global.xor.b32 [%0+36], %2;" ::"l"(y), "r"(1 << t % 8),
               "r"(t * t));
  asm volatile("atom.global.cas.b32 %0, [%1+40], 0, 7;" : "=r"(old) : "l"(y));
  asm volatile("red.global.add.u32 [%0+44], %1;" ::"l"(y), "r"(old));
  asm volatile("atom.global.exch.b32 %0, [%1+48], 3;" : "=r"(old) : "l"(y));
  asm volatile("red.global.add.u32 [%0+52], %1;" ::"l"(y), "r"(old));
}
ENTRY(atomics)

// The second warp hands a value to the first, which waits with an acquiring load or else with a plain one.
__global__ void message_kernel(ARGUMENTS) {
  unsigned flag = 0;
  if (threadIdx.x == 32) {
    y[1] = x[0];
    asm volatile(
        "fence.acq_rel.gpu; membar.gl; fence.proxy.async; st.release.gpu.global.u32 [%0], 1;" ::"l"(y)
        : "memory");
  } else if (threadIdx.x == 0) {
    while (!flag && n) asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(flag) : "l"(y) : "memory");
    do asm volatile("nanosleep.u32 20; ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(flag) : "l"(y) : "memory");
    while (!flag);
    y[2] = y[1];
  }
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;");
}
ENTRY(message)

__global__ void warp_kernel(ARGUMENTS) {
  const int value = x[threadIdx.x];
  int* own = reinterpret_cast<int*>(y) + threadIdx.x * 18;
  asm volatile("shfl.sync.bfly.b32 %0, %1, 5, 0x1f, 0xffffffff;" : "=r"(own[0]) : "r"(value));
  asm volatile("shfl.sync.idx.b32 %0, %1, 3, 0x181f, -1;" : "=r"(own[1]) : "r"(value));
  asm volatile("shfl.sync.down.b32 %0, %1, 2, 0x101f, -1;" : "=r"(own[2]) : "r"(value));
  asm volatile("{ .reg .pred p; .reg .b32 t; shfl.sync.up.b32 t|p, %1, 3, 0, -1; selp.s32 %0, t, -1, p; }"
               : "=r"(own[3])
               : "r"(value));
  asm volatile(
      "{ .reg .pred p, q; setp.gt.s32 p, %4, 1; vote.sync.ballot.b32 %0, !p, -1;"
      "vote.sync.any.pred q, p, -1; selp.s32 %1, 1, 0, q; vote.sync.all.pred q, p, -1; selp.s32 %2, 1, 0, q;"
      "vote.sync.uni.pred q, p, -1; selp.s32 %3, 1, 0, q; }"
      : "=r"(own[4]), "=r"(own[5]), "=r"(own[6]), "=r"(own[7])
      : "r"(value));
  asm volatile("match.any.sync.b32 %0, %1, -1;" : "=r"(own[8]) : "r"(value));
  asm volatile("match.all.sync.b32 %0, %1, -1;" : "=r"(own[9]) : "r"(n));
  asm volatile("redux.sync.add.s32 %0, %1, -1;" : "=r"(own[10]) : "r"(value));
  asm volatile("redux.sync.min.s32 %0, %1, -1;" : "=r"(own[11]) : "r"(value));
  asm volatile("redux.sync.max.u32 %0, %1, %2;"
               : "=r"(own[12])
               : "r"(value), "r"(0xffffu << (threadIdx.x & 16)));
  asm volatile("bar.warp.sync -1; activemask.b32 %0;" : "=r"(own[13]));
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.s32 %0, 1, 0, p; }" : "=r"(elected));
  own[14] = __popc(__ballot_sync(kAll, elected));
  asm volatile("{ .reg .pred p; setp.gt.s32 p, %1, 1; bar.red.popc.u32 %0, 0, p; }"
               : "=r"(own[15])
               : "r"(value));
  asm volatile(
      "{ .reg .pred p, q; setp.gt.s32 p, %2, 1; bar.red.and.pred q, 0, p; selp.s32 %0, 1, 0, q;"
      "barrier.red.or.pred q, 1, !p; selp.s32 %1, 1, 0, q; }"
      : "=r"(own[16]), "=r"(own[17])
      : "r"(value));
}
ENTRY(warp)

// The first warp fills a buffer three times for the second, while two more keep a barrier of their own.
// With n = 1 the buffer is refilled without waiting, and with n = 2 a count is too high.
__global__ void producer_kernel(ARGUMENTS) {
  __shared__ float buffer[32], others[64];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  for (int turn = 0; turn < 3; ++turn) {
    if (warp == 0) {
      if (turn && n != 1) asm volatile("bar.sync 2, 64;" ::: "memory");
      buffer[lane] = x[32 * turn + lane];
      asm volatile("bar.arrive %0, %1;" ::"r"(3 + turn), "n"(64) : "memory");
    } else if (warp == 1) {
      asm volatile("barrier.cta.sync %0, %1;" ::"r"(3 + turn), "r"(n == 2 ? 96 : 64) : "memory");
      y[32 * turn + lane] = buffer[31 - lane];
      if (turn < 2) asm volatile("barrier.arrive.aligned 2, 64;" ::: "memory");
    }
  }
  if (warp >= 2) {
    others[threadIdx.x - 64] = x[threadIdx.x - 64];
    int count;
    asm volatile("{ .reg .pred p; setp.lt.s32 p, %1, 5; bar.red.popc.u32 %0, 1, 64, p; }"
                 : "=r"(count)
                 : "r"(lane)
                 : "memory");
    y[32 + threadIdx.x] = others[127 - threadIdx.x] + count;
  }
  asm volatile("bar.sync 7;" ::: "memory");
}
ENTRY(producer)

__global__ void zero_fill_kernel(ARGUMENTS) {
  __shared__ float4 staged[4][8];
  const int t = threadIdx.x;
  for (auto& row : staged) row[t] = make_float4(-1, -1, -1, -1);
  // A source of which nothing is read may be anywhere.
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(&staged[0][t])),
               "l"(t % 5 ? x + 4 * t : nullptr), "r"(t % 5 * 4)
               : "memory");
  asm volatile("{ .reg .pred p; setp.ge.s32 p, %2, 4; cp.async.ca.shared.global [%0], [%1], 8, p; }" ::"r"(
                   shared_address(&staged[1][t])),
               "l"(x + 4 * t), "r"(t)
               : "memory");
  asm volatile("{ .reg .pred p; setp.ge.s32 p, %2, 4; @p cp.async.ca.shared.global [%0], [%1], %3; }" ::"r"(
                   shared_address(&staged[2][t])),
               "l"(x + 4 * t), "r"(t), "n"(4)
               : "memory");
  __pipeline_memcpy_async(&staged[3][t], x + 4 * t, 16, 4);
  asm volatile("cp.async.wait_all;" ::: "memory");
  for (int row = 0; row < 4; ++row) reinterpret_cast<float4*>(y)[8 * row + t] = staged[row][t];
}
ENTRY(zero_fill)

// Two groups are committed, and a third copy is not. `n` groups may stay in flight when the cell x[0] is
// read.
__global__ void groups_kernel(ARGUMENTS) {
  __shared__ float cells[3];
  for (int at = 0; at < 3; ++at) {
    cells[at] = -1;
    __pipeline_memcpy_async(&cells[at], x + 1 + at, 4);
    if (at < 2) __pipeline_commit();
  }
  __pipeline_wait_prior(n);
  y[0] = cells[int(x[0])];
}
ENTRY(groups)

// Each thread reads another's copy. n = 1 has the barrier before the wait, and n = 2 none before the next
// copy.
__global__ void handover_kernel(ARGUMENTS) {
  __shared__ float cells[64];
  for (int turn = 0; turn < 2; ++turn) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(cells + threadIdx.x)),
                 "l"(x + 64 * turn + threadIdx.x)
                 : "memory");
    asm volatile("cp.async.commit_group;");
    if (n == 1) __syncthreads();
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    if (n != 1) __syncthreads();
    y[64 * turn + threadIdx.x] = cells[63 - threadIdx.x];
    if (n != 2) __syncthreads();
  }
}
ENTRY(handover)

// Every thread copies the same value. `n` moves the destination, and x[0] the source.
__global__ void same_copy_kernel(ARGUMENTS) {
  __shared__ float4 cell;
  __pipeline_memcpy_async(&cell + n, x + int(x[0]), 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  y[threadIdx.x] = cell.w;
}
ENTRY(same_copy)

__device__ void wait_for_phase(uint32_t barrier, int parity) {
  asm volatile(
      "{ .reg .pred done;\n"
      "WAIT: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@done bra DONE; bra WAIT;\n"
      "DONE: }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// One thread fills a buffer four times by bulk copies, for two warps. Then it copies the last out again.
// With n = 1 they do not wait for it, and with n = 2 it expects too many bytes.
__global__ void bulk_kernel(ARGUMENTS) {
  __shared__ __align__(16) float buffer[32];
  __shared__ uint64_t barriers[2];
  const uint32_t full = shared_address(barriers), empty = full + 8, staged = shared_address(buffer);
  if (threadIdx.x == 0) {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.init.shared.b64 [%1], 64;"
        "fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::"r"(full),
        "r"(empty)
        : "memory");
  }
  __syncthreads();
  for (int turn = 0; turn < 4; ++turn) {
    if (threadIdx.x == 0) {
      wait_for_phase(empty, ~turn & 1);
      asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], 32;" ::"r"(full) : "memory");
      asm volatile("mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 _, [%0], %1;" ::"r"(full),
                   "r"(n == 2 ? 256 : 96)
                   : "memory");
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];" ::"r"(
              staged),
          "l"(x + 32 * turn), "r"(full)
          : "memory");
    } else if (threadIdx.x >= 32) {
      if (n != 1) wait_for_phase(full, turn & 1);
      y[64 * turn + threadIdx.x - 32] = buffer[31 - threadIdx.x % 32];
      asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(empty) : "memory");
    }
  }
  if (threadIdx.x != 0) return;
  wait_for_phase(full, 1);
  asm volatile(
      "fence.proxy.async; cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128;"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(y + 256),
      "r"(staged)
      : "memory");
}
ENTRY(bulk)

// Each thread arrives twice: for its copy, and for itself. Only the block `n` initializes the barrier.
__global__ void arrivals_kernel(ARGUMENTS) {
  __shared__ float cells[64];
  __shared__ uint64_t barrier;
  if (threadIdx.x == 0 && blockIdx.x == n)
    asm volatile("mbarrier.init.b64 [%0], 192;" ::"l"(&barrier) : "memory");
  __syncthreads();
  __pipeline_memcpy_async(cells + threadIdx.x, x + threadIdx.x, 4);
  uint64_t state;
  asm volatile("cp.async.mbarrier.arrive.noinc.b64 [%1]; mbarrier.arrive.b64 %0, [%1], 2;"
               : "=l"(state)
               : "l"(&barrier)
               : "memory");
  for (int done = 0; !done;) {
    asm volatile("{ .reg .pred p; mbarrier.test_wait.b64 p, [%1], %2; selp.s32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "l"(&barrier), "l"(state)
                 : "memory");
  }
  y[threadIdx.x] = cells[63 - threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) asm volatile("mbarrier.inval.b64 [%0];" ::"l"(&barrier) : "memory");
}
ENTRY(arrivals)
