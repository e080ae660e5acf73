"""Processes share Triton's compiles. A stand-in for Triton shows what each would compile and launch."""

import os
import sys
from types import SimpleNamespace

import pytest

from warpcheck.execution.devices import triton_compiles


@pytest.fixture
def kernels(monkeypatch, tmp_path):
    class JITFunction:
        done, while_compiling = [], staticmethod(lambda: None)

        def __init__(self, name):
            self.cache_key = name

        def _do_compile(self, key):
            self.while_compiling()
            self.done.append(f"compiled {self.cache_key}")
            return SimpleNamespace(hash=self.cache_key)

        def run(self, *, warmup):
            kernel = self._do_compile("float32")
            self.done.extend([f"launched {self.cache_key}"] * (kernel is not None and not warmup))
            return kernel

    runtime = SimpleNamespace(
        build=SimpleNamespace(_build=print), jit=SimpleNamespace(JITFunction=JITFunction)
    )
    monkeypatch.setitem(sys.modules, "triton.runtime", runtime)
    monkeypatch.setitem(sys.modules, "triton", SimpleNamespace(runtime=runtime))
    with (tmp_path / "claims").open("ab") as claims:
        monkeypatch.setattr(triton_compiles, "_claims", lambda: claims)
        triton_compiles.share_compiles()
        yield JITFunction


@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_assistant_leaves_a_claimed_kernel_out_and_only_compiles_those_after_it(kernels):
    (has_begun, begin), (may_end, end) = os.pipe(), os.pipe()
    if not (other := os.fork()):
        kernels.while_compiling = staticmethod(lambda: (os.write(begin, b"."), os.read(may_end, 1)))
        kernels("second").run(warmup=False)
        os._exit(0)
    os.read(has_begun, 1)
    with triton_compiles.without_waiting() as has_left_out:
        for name in ("first", "second", "third"):
            kernels(name).run(warmup=False)
        was_spoiled = has_left_out()
    os.write(end, b".")
    kernels("second").run(warmup=False)
    os.waitpid(other, 0)
    assert was_spoiled
    assert kernels.done == [
        "compiled first",
        "launched first",
        "compiled third",
        "compiled second",
        "launched second",
    ]
