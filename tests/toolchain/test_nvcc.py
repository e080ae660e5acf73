"""Real builds. Those that read torch's headers take minutes on a small machine, so they wait for a GPU."""

import ctypes
import importlib.util
import os
import shutil
from pathlib import Path

import pytest
import torch

from warpcheck.execution.devices import gpu_count
from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.toolchain import fast_route
from warpcheck.toolchain.cache import build
from warpcheck.toolchain.library import CudaLibrary
from warpcheck.toolchain.nvcc import NvccToolchain
from warpcheck.toolchain.origins import file_source
from warpcheck.toolchain.request import BuildRequest, Source
from warpcheck.toolchain.toolkit import missing_library
from warpcheck.toolchain.tools import compile_text

pytestmark = pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")
needs_gpu = pytest.mark.skipif(gpu_count() == 0, reason="needs a GPU")

BINDINGS = """#include <torch/extension.h>
torch::Tensor scaled_and_shifted(torch::Tensor x);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", scaled_and_shifted); }
"""


@pytest.fixture(autouse=True)
def architecture(monkeypatch):
    if gpu_count() == 0:
        monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")


def extension(source, name):
    request = BuildRequest(
        sources=(Source("main.cpp", BINDINGS), source), module_name=name, cuda_flags=("-O3",)
    )
    return build(request, NvccToolchain(fast=True))


def test_a_library_builds_with_its_local_header(tmp_path):
    (tmp_path / "answer.cuh").write_text("constexpr int kAnswer = 42;")
    (tmp_path / "a b.cu").write_text('#include "answer.cuh"\nextern "C" int answer() { return kAnswer; }')
    library = build(BuildRequest(sources=(file_source(tmp_path / "a b.cu"),)), NvccToolchain())
    assert ctypes.CDLL(str(library)).answer() == 42


def test_a_truncated_library_is_built_again(empty_cache):
    request = BuildRequest(sources=(Source("a.cu", 'extern "C" int answer() { return 42; }'),))
    os.truncate(build(request, NvccToolchain()), 3000)
    assert ctypes.CDLL(str(build(request, NvccToolchain()))).answer() == 42


def test_a_rejected_source_is_reported_at_the_user_s_line(tmp_path):
    (tmp_path / "broken.cu").write_text("\n__global__ void k() { nonsense(); }")
    with pytest.raises(BrokenKernel, match=r"broken\.cu\(2\).*nonsense"):
        build(BuildRequest(sources=(file_source(tmp_path / "broken.cu"),)), NvccToolchain())


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("CUDAContextLight.h:10:10: fatal error: cusparse.h: No such file or directory", "cusparse.h"),
        ("/usr/bin/ld: cannot find -lcublasLt: No such file or directory", "cublasLt"),
        ("k.cu:1:10: fatal error: cublas_fused.h: No such file or directory", None),
        ('k.cu(3): error: identifier "cudnnCreate" is undefined', None),
    ],
)
def test_only_a_real_library_can_be_missing(message, name):
    assert missing_library(message) == name


def test_a_library_that_the_machine_lacks_is_not_the_kernels_fault(tmp_path):
    # Says what a machine without cuDNN says, on any machine.
    (tmp_path / "k.cu").write_text("#error fatal error: cudnn.h: No such file or directory")
    with pytest.raises(WarpcheckError, match=r"cudnn\.h was not found"):
        build(BuildRequest(sources=(file_source(tmp_path / "k.cu"),)), NvccToolchain())


@needs_gpu
def test_a_library_runs_outside_any_worker():
    source, target = torch.arange(5.0, device="cuda"), torch.zeros(5, device="cuda")
    CudaLibrary(Path(__file__).parents[1] / "devices/probes.cu").call("checked_copy", source, target, 5)
    assert torch.equal(source, target)


@needs_gpu
def test_the_fast_route_builds_a_varied_source():
    library = extension(file_source(Path(__file__).with_name("varied.cu")), "varied")
    assert [path.read_text() for path in library.parent.glob("*/why_plain.txt")] == []
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("varied", library))
    module.__spec__.loader.exec_module(module)
    for dtype in (torch.float16, torch.float32, torch.float64):
        x = torch.arange(100, device="cuda", dtype=dtype)
        assert torch.equal(module.run(x), 3 * x.float() + 1)


@needs_gpu
def test_the_precompiled_header_hides_no_missing_include():
    text = "#include <torch/extension.h>\nvoid f() { at::cuda::getCurrentCUDAStream(); }"
    with pytest.raises(BrokenKernel, match=r"(?s)nvcc failed.*getCurrentCUDAStream"):
        extension(Source("cuda.cu", text), "forgetful")


@needs_gpu
@pytest.mark.parametrize(("names", "is_plain"), [("", True), (', py::arg("x"), py::arg("by")', False)])
def test_only_a_module_that_needs_pybind_is_built_with_it(names, is_plain):
    main = f"""#include <torch/extension.h>
    torch::Tensor scale(torch::Tensor x, double by);
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("scale", scale{names}); }}"""
    cuda = """#include <torch/types.h>
    torch::Tensor scale(torch::Tensor x, double by) { TORCH_CHECK(by > 0, "too low"); return x * by; }"""
    name = f"scaling_{is_plain}"
    request = BuildRequest(sources=(Source("main.cpp", main), Source("cuda.cu", cuda)), module_name=name)
    library = build(request, NvccToolchain(fast=True))
    assert library.with_name("libwarpcheck_bindings.so").exists() == is_plain
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, library))
    module.__spec__.loader.exec_module(module)
    assert module.scale(torch.ones(2), 3).tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="too low"):
        module.scale(torch.ones(2), 0)
    with pytest.raises(TypeError):
        module.scale(1, 2)


@needs_gpu
def test_a_plain_source_is_compiled_once_with_the_fewest_headers(monkeypatch, tmp_path):
    compiled = []

    def recorded(command, text, path):
        compiled.append((path.name, " ".join(command)))
        return compile_text(command, text, path)

    monkeypatch.setattr(fast_route, "compile_text", recorded)
    cuda = """#include <torch/extension.h>
    __global__ void shift(float* x) { *x += 1; }
    torch::Tensor scaled_and_shifted(torch::Tensor x) { shift<<<1, 1>>>(x.data_ptr<float>()); return x; }"""
    request = BuildRequest(
        sources=(Source("main.cpp", BINDINGS), Source("cuda.cu", cuda)), module_name="lean"
    )
    NvccToolchain(fast=True).compile(request, tmp_path)
    assert sorted(name for name, _ in compiled) == ["device_half.cu", "host_half.cpp", "main.cpp"]
    assert "device_basics.h" in dict(compiled)["device_half.cu"]
    assert "include/bare" in dict(compiled)["main.cpp"]


@needs_gpu
def test_a_source_gets_more_headers_where_the_fewest_do_not_compile():
    main = """#include <torch/extension.h>
    torch::Dtype unused();
    torch::Tensor shifted(torch::Tensor x, double by);
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", shifted); }"""
    cuda = """#include <torch/types.h>
    __global__ void shift(float* x, float by) { *x += __half2float(__float2half(by)); }
    torch::Tensor shifted(torch::Tensor x, double by) {
      shift<<<1, 1>>>(x.data_ptr<float>(), by);
      return x;
    }"""
    request = BuildRequest(sources=(Source("main.cpp", main), Source("cuda.cu", cuda)), module_name="wider")
    library = build(request, NvccToolchain(fast=True))
    assert list(library.parent.glob("*/why_plain.txt")) == []
    assert library.with_name("libwarpcheck_bindings.so").exists()


@needs_gpu
def test_a_function_that_the_module_does_not_declare_is_rejected():
    main = '#include <torch/extension.h>\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", relu); }'
    cuda = "#include <torch/types.h>\ntorch::Tensor relu(torch::Tensor x) { return x; }"
    request = BuildRequest(sources=(Source("main.cpp", main), Source("cuda.cu", cuda)), module_name="bare")
    with pytest.raises(BrokenKernel, match=r"relu.* was not declared"):
        build(request, NvccToolchain(fast=True))
