"""Interception and `CudaLibrary`, with a toolchain that compiles plain C++."""

import runpy
import subprocess
import sys
import textwrap

import pytest
import torch
from torch.utils import cpp_extension

from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.toolchain import tools
from warpcheck.toolchain.failures import last_build_error
from warpcheck.toolchain.intercept import build_extensions_with, stub_builds
from warpcheck.toolchain.library import CudaLibrary
from warpcheck.toolchain.stubs import StubCalled
from warpcheck.toolchain.tools import find_cxx, find_nvcc, python_include, run_compiler

pytestmark = pytest.mark.usefixtures("empty_cache", "restored_loaders")

MODULE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "shared_name", "%s", -1};
PyMODINIT_FUNC PyInit_shared_name() { return PyModule_Create(&definition); }
"""
ECHO = r"""
#include <stdint.h>
#include <stdio.h>
extern "C" const char* echo(float* x, void* nothing, int64_t n, int64_t flag, double scale,
                            const int64_t* sizes, void* stream) {
  static char text[200];
  snprintf(text, 200, "%g %d %ld %ld %g %ld %ld", x[0], !nothing, n, flag, scale, sizes[1], (long)stream);
  return text;
}
extern "C" const char* fine(void* stream) { return nullptr; }
"""


class PlainCxx:
    def __init__(self):
        self.requests = []

    def fingerprint(self):
        return "plain"

    def compile(self, request, folder):
        self.requests.append(request)
        (folder / "all.cpp").write_text("\n".join(source.text for source in request.sources))
        run_compiler(
            [find_cxx(), "-shared", "-fPIC", f"-I{python_include()}", "all.cpp", "-o", "a.so"], cwd=folder
        )
        return folder / "a.so"


class Recorder(PlainCxx):
    def compile(self, request, folder):
        self.requests.append(request)
        raise BrokenKernel("recorded")


def test_two_sources_with_one_name_stay_apart():
    build_extensions_with(PlainCxx())
    docs = [
        cpp_extension.load_inline("shared_name", MODULE % doc, no_implicit_headers=True).__doc__
        for doc in "aba"
    ]
    assert docs == list("aba")


@pytest.mark.parametrize("opening", ['r"""', '"""\\', 'f"""'])
def test_errors_name_the_user_s_own_line(tmp_path, opening):
    script = f'''\
        from torch.utils.cpp_extension import load_inline
        source = {opening}
        int first = {"{1 + 1}" if opening[0] == "f" else 2};
        int second = 2;
        int third = nonsense;
        """
        try:
            load_inline("m", ["// another part", source], no_implicit_headers=True)
        except Exception:
            pass
    '''
    (tmp_path / "my pair.py").write_text(textwrap.dedent(script))
    build_extensions_with(PlainCxx())
    runpy.run_path(str(tmp_path / "my pair.py"))
    assert isinstance(last_build_error(), BrokenKernel)
    assert f"{tmp_path}/my pair.py:5:" in str(last_build_error())


def test_arguments_mean_what_they_mean_to_torch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.cu").write_text("// kernel")
    build_extensions_with(toolchain := Recorder())
    with pytest.raises(BrokenKernel, match="recorded"):
        flags = ["-O3 -DA", "'-DB=x y'"]
        cpp_extension.load_inline("m", "// host", ["// device"], functions="f", extra_cuda_cflags=flags)
    with pytest.raises(BrokenKernel, match="recorded"):
        cpp_extension.load("m", "k.cu", ["-O2"], extra_include_paths=["include"])
    with pytest.raises(BrokenKernel, match=r"cannot read the source file .*missing\.cu"):
        cpp_extension.load("m", ["missing.cu"])
    inline, files = toolchain.requests
    assert inline.cuda_flags == ("-O3", "-DA", "-DB=x y")
    assert 'm.def("f", torch::wrap_pybind_function(f), "f");' in inline.sources[0].text
    assert inline.sources[1].text.startswith("#include <torch/types.h>")
    assert (files.cxx_flags, files.include_dirs) == (("-O2",), (tmp_path / "include",))
    assert (files.sources[0].name, files.sources[0].directory) == ("k.cu", tmp_path)


def test_stubs_let_a_file_load_but_not_run(tmp_path):
    stub_builds()
    source = (
        'TORCH_LIBRARY(stubbed, m) { m.def("twice(Tensor x, " "int n) -> Tensor"); m.def("other", &other); }'
    )
    for _ in range(2):
        module = cpp_extension.load_inline("m", source)
    torch.library.register_fake("stubbed::twice")(lambda x, n: x.new_empty(n))
    assert torch.ops.stubbed.other.default.name() == "stubbed::other"
    with pytest.raises(StubCalled, match=r"`m\.anything`"):
        module.anything(1)
    (tmp_path / "k.cu").touch()
    with pytest.raises(StubCalled):
        CudaLibrary(tmp_path / "k.cu").call("anything")


def test_a_library_passes_each_kind_of_argument(tmp_path, monkeypatch):
    (tmp_path / "echo.cu").write_text(ECHO)
    build_extensions_with(toolchain := PlainCxx())
    library = CudaLibrary(tmp_path / "echo.cu", link=["m"])
    assert toolchain.requests == []
    with pytest.raises(RuntimeError, match="must be on one CUDA device"):
        library.call("echo", torch.ones(1))
    with pytest.raises(TypeError, match="a str cannot be passed"):
        library.call("echo", "text")
    monkeypatch.setattr(torch.Tensor, "get_device", lambda self: 0)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: 0, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda device: 2**40, raising=False)
    library.call("fine")
    with pytest.raises(RuntimeError, match=rf"^7 1 {-(2**35)} 1 0\.5 4 {2**40}$"):
        library.call("echo", torch.tensor([6.0, 7.0])[1:], None, -(2**35), True, 0.5, torch.Size([3, 4]))
    size = torch.tensor(0)
    for expected in (1, 2):
        with pytest.raises(RuntimeError, match=f" 0.5 {expected} "):
            library.call("echo", torch.ones(1), None, 0, True, 0.5, (0, size.add_(1)))
    for too_large in (2**64, (1, -(2**63) - 1)):
        with pytest.raises(OverflowError, match="does not fit in the 64 bits"):
            library.call("echo", too_large)
    with pytest.raises(BrokenKernel, match=r"no .* function `absent` in echo\.cu"):
        library.call("absent")
    assert [request.link_flags for request in toolchain.requests] == [("-lm",)]


def test_a_missing_compiler_gets_one_clear_message(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(tools, "USUAL_TOOLKIT", tmp_path)
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(WarpcheckError, match=r"no C\+\+ compiler was found"):
        find_cxx()
    with pytest.raises(WarpcheckError, match="nvcc was not found"):
        find_nvcc()


def test_libraries_and_the_choice_of_device_need_no_torch():
    modules = "warpcheck.toolchain.library, warpcheck.execution.devices"
    script = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
