"""How long does the emulator take to build a kernel, and how fast does it run one?

    python -m benchmarks.emulator

Times are processor seconds, the compiler's included, so other work on the machine matters little.
"""

import os
import time
import uuid
from collections.abc import Callable
from types import ModuleType

import torch
from torch.utils import cpp_extension

from warpcheck.execution.devices import open_device
from warpcheck.model.observation import Conditions

SOURCE = """
#include <ATen/cuda/CUDAContext.h>

__global__ void barriers(float* x, int rounds) {
  for (int round = 0; round < rounds; ++round) __syncthreads();
  x[threadIdx.x] = rounds;
}

__global__ void reads(float* x, int rounds) {
  float sum = 0;
  for (int round = 0; round < rounds; ++round) sum += x[round % 256];
  __syncthreads();
  x[threadIdx.x] = sum;
}

__global__ void shuffles(float* x, int rounds) {
  float value = x[threadIdx.x];
  for (int round = 0; round < rounds; ++round) value = __shfl_xor_sync(0xffffffff, value, 1);
  x[threadIdx.x] = value;
}

void run(torch::Tensor x, std::string name, int rounds) {
  TORCH_CHECK(x.is_cuda() && x.numel() == 256);
  const auto kernel = name == "barriers" ? barriers : name == "reads" ? reads : shuffles;
  kernel<<<1, 256, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>(), rounds);
}
"""
THREADS, ROUNDS, REPEATS = 256, 40_000, 3


def processor_seconds(work: Callable[[], object]) -> float:
    """The median of a few runs."""

    def now() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    def once() -> float:
        start = now()
        work()
        return now() - start

    return sorted(once() for _ in range(REPEATS))[REPEATS // 2]


def build_new() -> ModuleType:
    declaration = "void run(torch::Tensor x, std::string name, int rounds);"
    return cpp_extension.load_inline("speed", declaration, f"{SOURCE}// {uuid.uuid4()}", functions=["run"])


def main() -> None:
    device = open_device("emulator")
    module = build_new()  # The first build on a machine also precompiles torch's headers.
    print(f"a new extension builds in {processor_seconds(build_new):.1f} s")

    def case(name: str, rounds: int, *, find_races: bool = False) -> None:
        device.begin(Conditions(find_races=find_races))
        module.run(torch.zeros(THREADS), name, rounds)
        seen = device.finish(None)
        assert seen.launches == 1 and not (seen.fault or seen.unaffordable), seen

    for name, find_races in [("barriers", False), ("shuffles", False), ("reads", False), ("reads", True)]:
        seconds = processor_seconds(lambda: case(name, ROUNDS, find_races=find_races))  # noqa: B023
        label = f"{name}, looking for races" if find_races else name
        print(f"{label}: {THREADS * ROUNDS / seconds / 1e6:.0f} million a second")
    seconds = processor_seconds(lambda: [case("barriers", 0) for _ in range(1000)])
    print(f"a case with one empty launch takes {seconds * 1000:.0f} µs")


if __name__ == "__main__":
    main()
