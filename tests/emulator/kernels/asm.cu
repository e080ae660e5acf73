// The ways in which people write `asm`, the special registers, and what the emulator lacks.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "entry.cuh"

#define APPLY(operation, type, result, a, b) \
  asm(#operation "." #type " %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b))
#define NAME_sum "add.f32"
#define PASTED(what, result, a) __asm__ __volatile__(NAME_##what " %0, %0, %1;" : "+f"(result) : "f"(a))
#define BOTH(pair) "+f"(pair[0]), "+f"(pair[1])

template <int kBytes>
__device__ float load_after(const float* base) {
  float value;
  asm("ld.global.nc.f32 %0, [%1+%2];" : "=f"(value) : "l"(base), "n"(kBytes));
  return value;
}

__global__ void spellings_kernel(ARGUMENTS) {
  const float a = x[0], b = x[1];
  APPLY(mul, f32, y[0], a, b);
  float pair[2] = {a, b};
  PASTED(sum, pair[0], b);
  asm volatile(
      "neg.f32 %0, %0;\n\t"
      "add.f32 %1, %1, 1.0; // A comment; with a semicolon\n"
      : BOTH(pair)
      :
      : "memory");
  y[1] = pair[0], y[2] = pair[1];
  y[3] = load_after<8>(x) + load_after<-4>(x + 4);
  asm(R"({
        .reg .pred p, q;
        .reg .f32 %%t;
        setp.lt.f32 p|q, %1, %2;
        mov.f32 %%t, 0f40A00000;
        @!p mov.f32 %%t, 6.0;
        { .reg .f32 %%t; mov.f32 %%t, 7.0; }
        @q neg.f32 %%t, %%t;
        mov.f32 %0, %%t;
      })"
      : "=f"(y[4])
      : "f"(n > 0 ? a : b), "f"(::fmaxf(a, b)));
  asm("add.f32 %0, %1, %2;" : "=&f"(y[5]) : "f"(a), "f"(b));
  double wide = a;
  asm("fma.rn.f64 %0, %0, %0, %1;" : "+d"(wide) : "d"(double(b)));
  y[6] = wide;
  unsigned short low, high;
  asm("{ .reg .b32 both; cvt.rn.f16x2.f32 both, %2, %3; mov.b32 {%0, %1}, both; }"
      : "=h"(low), "=h"(high)
      : "f"(a), "f"(b));
  y[7] = __half2float(__ushort_as_half(low)) - __half2float(__ushort_as_half(high));
  asm("mov.b32 %0, {0, %1};" : "=f"(y[8]) : "h"(__bfloat16_as_ushort(__float2bfloat16(b))));
  int total = 0, left = 4;
  asm volatile(
      "{ .reg .pred more;\n"
      "AGAIN: add.s32 %0, %0, %1; sub.s32 %1, %1, 1;\n"
#if __CUDA_ARCH__ >= 800
      "setp.gt.s32 more, %1, 0;\n"
#else
      "setp.gt.s32 more, %1, 2;\n"
#endif
      "@more bra AGAIN; }"
      : "+r"(total), "+r"(left));
  float kept = total;
  asm volatile("" : "+f"(kept)::"memory");
  y[9] = kept;
}
ENTRY(spellings)

#define SPECIAL(position, name)                            \
  {                                                        \
    unsigned value;                                        \
    asm volatile("mov.u32 %0, %%" name ";" : "=r"(value)); \
    own[position] = __uint_as_float(value);                \
  }

__global__ void special_kernel(ARGUMENTS) {
  float* own = y + (blockIdx.y * blockDim.x + threadIdx.x) * 11;
  SPECIAL(0, "tid.x");
  SPECIAL(1, "ntid.x");
  SPECIAL(2, "ctaid.y");
  SPECIAL(3, "nctaid.y");
  SPECIAL(4, "laneid");
  SPECIAL(5, "lanemask_eq");
  SPECIAL(6, "lanemask_lt");
  SPECIAL(7, "lanemask_le");
  SPECIAL(8, "lanemask_gt");
  SPECIAL(9, "lanemask_ge");
  SPECIAL(10, "dynamic_smem_size");
}
ENTRY(special)

// Their values are the hardware's to choose, so only how they relate is checked.
__global__ void unsteady_kernel(ARGUMENTS) {
  unsigned warp, warps, processor, processors, lanes, ticks;
  uint64_t times[4];
  asm volatile("mov.u64 %0, %%clock64; mov.u64 %1, %%globaltimer;" : "=l"(times[0]), "=l"(times[1]));
  asm volatile(
      "mov.u32 %0, %%warpid; mov.u32 %1, %%nwarpid; mov.u32 %2, %%smid; mov.u32 %3, %%nsmid;"
      "mov.u32 %4, WARP_SZ; mov.u32 %5, %%clock;"
      : "=r"(warp), "=r"(warps), "=r"(processor), "=r"(processors), "=r"(lanes), "=r"(ticks));
  asm volatile("mov.u64 %0, %%clock64; mov.u64 %1, %%globaltimer;" : "=l"(times[2]), "=l"(times[3]));
  y[0] = warp < warps, y[1] = processor < processors, y[2] = lanes;
  y[3] = times[2] > times[0], y[4] = times[3] >= times[1],
  y[5] = ticks - unsigned(times[0]) <= times[2] - times[0];
}
ENTRY(unsteady)

__global__ void lacking_kernel(ARGUMENTS) {
  unsigned value = 1;
  asm volatile("{ .reg .pred p; setp.eq.s32 p, %1, 1; @p vadd.u32.u32.u32 %0, %0, %0; }"
               : "+r"(value)
               : "r"(n));
  if (n == 2) asm volatile("prmt.b32.f4e %0, %0, %0, %0;" : "+r"(value));
  if (n == 3) asm volatile("mov.u32 %0, %%pm0;" : "=r"(value));
  if (n == 4) asm volatile("trap;");
  if (n == 5) asm volatile("{ FOR_EVER: bra FOR_EVER; }");
  y[0] = value;
}
ENTRY(lacking)
