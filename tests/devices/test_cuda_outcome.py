"""What the signs that a case leaves on a GPU mean. None of this needs one."""

import pytest

from warpcheck.execution.devices.cuda_memory import driver_header_folder
from warpcheck.execution.devices.cuda_outcome import Signs, observe
from warpcheck.execution.devices.native import SOURCES
from warpcheck.model.errors import Unsupported, WarpcheckError
from warpcheck.model.vocabulary import Kind
from warpcheck.toolchain.tools import find_cxx, run_compiler

RAISED = RuntimeError("CUDA error: invalid argument")


@pytest.mark.parametrize(
    ("signs", "meaning"),
    [
        (Signs(launches=1), None),
        (Signs(launches=1, sticky_error=700, error=RAISED), Kind.OUT_OF_BOUNDS),
        (Signs(launches=None, sticky_error=700), Kind.OUT_OF_BOUNDS),
        (Signs(launches=1, sticky_error=716), Kind.CRASH),
        (Signs(launches=1, overrun_size=20), Kind.OUT_OF_BOUNDS),
        (Signs(launch_error=1, last_error=1), Kind.ERROR),
        (Signs(last_error=1), Kind.ERROR),
        (Signs(launch_error=1, error_reached_torch=True, error=RAISED), Kind.ERROR),
        (Signs(launch_error=1, last_error=1, error=RAISED), None),
        (Signs(error=ValueError("float32 only")), None),
        (Signs(launches=1, sticky_error=700, memory_failure="out of memory"), "unaffordable"),
        (Signs(launches=1, sticky_error=700, memory_failure="cuMemAlloc returned 700"), Kind.OUT_OF_BOUNDS),
        (Signs(launches=0, sticky_error=700), "unaffordable"),
        (Signs(launch_error=2), "unaffordable"),
        (Signs(error=RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")), "unaffordable"),
        (Signs(error=RuntimeError("CUDAPluggableAllocator does not yet support snapshot.")), "unsupported"),
        (Signs(error=Unsupported("SYCL")), "unsupported"),
    ],
)
def test_signs_are_blamed_on_the_kernel_only_when_they_are_its_own(signs, meaning):
    seen = observe(signs, str)
    meanings = [
        seen.fault and seen.fault.kind,
        seen.unaffordable and "unaffordable",
        seen.unsupported and "unsupported",
    ]
    assert [found for found in meanings if found] == ([meaning] if meaning else [])
    assert seen.healthy == (signs.sticky_error == 0)


@pytest.mark.parametrize("name", ["allocator.cpp", "launches.cpp"])
def test_the_native_sources_compile_without_warnings(name):
    try:
        headers = driver_header_folder()
    except WarpcheckError:
        pytest.skip("needs cuda.h")
    command = [find_cxx(), "-std=c++17", "-fsyntax-only", "-Wall", "-isystem", headers, SOURCES / name]
    assert run_compiler(command) == ""
