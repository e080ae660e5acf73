"""Times our five kernels at their nominal sizes against eager PyTorch, torch.compile and other kernels.

    python -m benchmarks.kernels [PAIR_FOLDER] [--quick] [--profile] [--only NAME ...]

Forward passes in float32, under no_grad and with TF32 off. Each contender has a process of its own. They
all build at once, and are then timed one at a time.
"""

import argparse
import multiprocessing
import os
import runpy
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
import torch

ROOT = Path(__file__).resolve().parents[1]
# Run as a script, this file would otherwise hide the package of the same name.
sys.path.insert(0, str(ROOT))

import references  # noqa: E402

ROUNDS, ROUND_SECONDS, PROFILED_CALLS = 7, 0.03, 3

Job = tuple[str, str]
"""An operator and a contender."""


@dataclass(frozen=True)
class Operator:
    reference: Callable[..., object]
    init: tuple[int, ...]
    shape: tuple[int, ...]
    inputs: tuple[str, ...] = ("normal",)


OPERATORS = {
    "linear_scan": Operator(references.linear_scan, (256,), (32, 4096, 256), ("gate", "normal")),
    "gated_delta_attention": Operator(
        references.gated_delta_attention, (), (2, 128, 4, 24), ("normal", "normal", "normal", "gate")
    ),
    "fft_conv": Operator(references.FftConv, (256, 8192), (16, 256, 8192)),
    "flow_ode": Operator(references.FlowOde, (64, 32), (8, 64)),
    "dilated_conv_block": Operator(references.DilatedConvBlock, (256, 4096, 3, 4), (32, 256, 4096)),
}


@dataclass(frozen=True)
class Timing:
    call: float
    """Microseconds a call in a back-to-back loop, Python included: the median round."""
    kernels: dict[str, float]
    """Microseconds a call on the GPU, by kernel."""


def prepare(name: str, contender: str, pairs: Path | None) -> Callable[[], object]:
    operator = OPERATORS[name]
    torch.manual_seed(0)
    inputs = [torch.randn(operator.shape, device="cuda") for _ in operator.inputs]
    inputs = [x.sigmoid() if kind == "gate" else x for x, kind in zip(inputs, operator.inputs, strict=True)]
    if contender == "copy":
        # Half of the scan's three tensors is read and half is written: the same traffic.
        source = torch.randn(3 * inputs[0].numel() // 2, device="cuda")
        target = torch.empty_like(source)
        return lambda: target.copy_(source)
    if contender in ("ours", "pair"):
        folder = ROOT / "examples" / "drop_in" if contender == "ours" else pairs
        model = runpy.run_path(f"{folder}/{name}.py")["ModelNew"](*operator.init).cuda()
    elif isinstance(operator.reference, type):
        model = operator.reference(*operator.init).cuda()
    else:
        model = operator.reference
    if contender == "compile":
        model = torch.compile(model)
    return lambda: model(*inputs)


def seconds_each(call: Callable[[], object], calls: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def time_in_a_loop(call: Callable[[], object]) -> float:
    calls = max(1, round(ROUND_SECONDS / seconds_each(call, 3)))
    return 1e6 * statistics.median(seconds_each(call, calls) for _ in range(ROUNDS))


def time_by_kernel(call: Callable[[], object]) -> dict[str, float]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        seconds_each(call, PROFILED_CALLS)
    times: Counter[str] = Counter()
    for event in profile.profiler.kineto_results.events():
        if event.device_type() == torch.autograd.DeviceType.CUDA:
            times[event.name()] += event.duration_ns() / 1000 / PROFILED_CALLS
    return times


def serve(pipe: Connection, name: str, contender: str, pairs: Path | None) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    call = prepare(name, contender, pairs)
    seconds_each(call, 2)
    pipe.send("ready")
    while True:
        pipe.send(pipe.recv()(call))


def kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def race(jobs: list[Job], pairs: Path | None, limit: float) -> dict[Job, Timing | str]:
    context = multiprocessing.get_context("spawn")
    processes, pipes, failures = {}, {}, {}
    for job in jobs:
        pipes[job], theirs = context.Pipe()
        processes[job] = context.Process(target=serve, args=(theirs, *job, pairs))
        processes[job].start()
        theirs.close()

    def ask(group: list[Job], task: Callable[..., object] | None) -> dict[Job, Any]:
        answers, waiting = {}, [job for job in group if job not in failures]
        for job in waiting if task else ():
            pipes[job].send(task)
        deadline = time.monotonic() + limit
        for job in waiting:
            try:
                if pipes[job].poll(max(0, deadline - time.monotonic())):
                    answers[job] = pipes[job].recv()
                else:
                    failures[job] = f"not ready in {limit:.0f} s"
                    kill_tree(processes[job].pid)
            except EOFError:
                failures[job] = "failed: see the error above"
        return answers

    try:
        ask(jobs, None)
        # Loops come first: once started, the profiler slows every launch. Its slow start is shared.
        loops = {job: ask([job], time_in_a_loop).get(job) for job in jobs}
        ask(jobs, time_by_kernel)
        kernels = {job: ask([job], time_by_kernel).get(job) for job in jobs}
    finally:
        for process in processes.values():
            kill_tree(process.pid)
    return {job: failures.get(job) or Timing(loops[job], kernels[job]) for job in jobs}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs", nargs="?", type=Path, help="a folder whose NAME.py files hold a ModelNew")
    parser.add_argument("--quick", action="store_true", help="leave out torch.compile")
    parser.add_argument("--profile", action="store_true", help="list each contender's slowest kernels")
    parser.add_argument("--only", nargs="+", choices=OPERATORS, default=list(OPERATORS), metavar="NAME")
    parser.add_argument("--limit", type=float, default=120, help="seconds that a build may take")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a GPU")
    if options.pairs and not options.pairs.is_dir():
        parser.error(f"{options.pairs} is not a folder")

    jobs = []
    for name in options.only:
        wanted = {"ours": True, "eager": True, "compile": not options.quick, "copy": name == "linear_scan"}
        wanted["pair"] = bool(options.pairs) and (options.pairs / f"{name}.py").is_file()
        jobs += [(name, contender) for contender in wanted if wanted[contender]]
    results = race(jobs, options.pairs, options.limit)

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; microseconds a call")
    print(f"{'operator':<24}{'contender':<10}{'in a loop':>12}{'on the GPU':>12}")
    for (name, contender), result in results.items():
        if isinstance(result, str):
            print(f"{name:<24}{contender:<10}  {result}")
            continue
        print(f"{name:<24}{contender:<10}{result.call:>12.1f}{sum(result.kernels.values()):>12.1f}")
        if options.profile:
            for kernel in sorted(result.kernels, key=result.kernels.get, reverse=True)[:6]:
                print(f"{'':<46}{result.kernels[kernel]:>12.1f}  {kernel[:70]}")
    return int(any(isinstance(results[name, "ours"], str) for name in options.only))


if __name__ == "__main__":
    sys.exit(main())
