"""Measures space inference on a folder of KernelBench-style problems.

    python benchmarks/inference.py FOLDER

Each problem gets a fresh fork. torch imports its compiler at the first use of a meta tensor; that is timed
once here, and added to every problem, since every real run pays it.
The files are run as they are, so give it only files that you trust.
"""

import argparse
import importlib
import multiprocessing
import resource
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from warpcheck.formats.load import load_subjects
from warpcheck.model.address import Address
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.space import Rules, Space
from warpcheck.toolchain.intercept import stub_builds


@dataclass(frozen=True)
class Measurement:
    name: str
    seconds: float
    peak_mib: int
    problem: str | None


def measure(file: Path) -> Measurement:
    stub_builds()
    start = time.process_time()
    try:
        space = load_subjects(Address(root=file.parent, file=file))[0].target.space
        assert isinstance(space, Space)
        problem = "no size varies" if all(size.fixed for size in Rules(space).dims.values()) else None
    except WarpcheckError as error:
        problem = str(error)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return Measurement(file.stem, time.process_time() - start, peak_mib, problem)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    files = sorted(parser.parse_args().folder.absolute().rglob("*.py"))
    if not files:
        parser.error("the folder holds no .py files")
    start = time.process_time()
    importlib.import_module("torch._dynamo")
    imports = time.process_time() - start
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        results = pool.map(measure, files, chunksize=1)
    for result in results:
        if result.problem:
            print(f"{result.name}: {result.problem}")
    slowest, largest = max(results, key=lambda r: r.seconds), max(results, key=lambda r: r.peak_mib)
    print(f"a size varies in {sum(not result.problem for result in results)} of {len(results)}")
    median = statistics.median(result.seconds for result in results)
    print(f"median CPU time {imports + median:.2f} s, of which imports take {imports:.2f} s")
    print(f"longest {imports + slowest.seconds:.2f} s ({slowest.name})")
    print(f"peak memory {largest.peak_mib} MiB ({largest.name})")


if __name__ == "__main__":
    main()
