"""Mutants of 16-bit paths build, and are wrong in the way that their kind says."""

import json
import shutil

import pytest

from warpcheck.apps.mutate.mutants import mutants_of
from warpcheck.emulator.compiler import Compiler
from warpcheck.emulator.toolchain import EmulatorToolchain
from warpcheck.toolchain.cache import build
from warpcheck.toolchain.nvcc import NvccToolchain
from warpcheck.toolchain.request import BuildRequest, Source

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the emulator needs a C++ compiler")

INCLUDES = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n"
FORMS = """
template <typename T>
__global__ void NAME(T* __restrict__ out, __half* h, __half2* h2, __nv_bfloat162* b2, float x, float2 p) {
  float sum = 0;
  sum += x;
  out[0] = sum;
  out[1] = static_cast<T>(x) + (T)x + (T)(x + 1) + T(x);
  h[0] = __float2half(x);
  h[1] = x * x;
  h2[0] = __floats2half2_rn(fmaxf(x, sum), x);
  h2[1] = __float2half2_rn(x);
  b2[0] = __float22bfloat162_rn(p);
}
void use_NAME() {
  NAME<float><<<1, 1>>>(0, 0, 0, 0, 0, {});
  NAME<__half><<<1, 1>>>(0, 0, 0, 0, 0, {});
  NAME<__nv_bfloat16><<<1, 1>>>(0, 0, 0, 0, 0, {});
}
"""
HEADER = """
    #pragma once
    #include <cuda_bf16.h>
    template <typename T> __device__ void store(T* to, float value) { *to = static_cast<T>(value); }
"""
KERNEL = """
    #include "sub/outer.cuh"
    #include "store.cuh"
    __global__ void copy(float* x, __nv_bfloat16* out) {
      store(x, x[0]);
      store(out, x[0]);
    }
    extern "C" const char* run(float* x, __nv_bfloat16* out, cudaStream_t stream) {
      copy<<<1, 1, 0, stream>>>(x, out);
      return nullptr;
    }
"""
GATE = """
    from pathlib import Path
    import torch
    import warpcheck as wc

    library = wc.CudaLibrary(Path(__file__).with_name("copy.cu"))

    def kernel(x):
        wide, narrow = x.new_full((1,), 100.375).float(), x.new_zeros(1).bfloat16()
        library.call("run", wide, narrow)
        Path(__file__).with_name(f"saw {wide.item()} {narrow.item()}").touch()
        return x.clone()

    space = wc.Space(dims={"n": 4}, inputs={"x": wc.tensor("n")})
    copy = wc.Target(reference=torch.clone, kernel=kernel, space=space)
"""


@pytest.mark.parametrize("device", ["emulator", "cuda"])
def test_every_form_builds(device, monkeypatch):
    if device == "cuda" and not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    edits = [
        each.edit for each in mutants_of(FORMS, True) if each.change in ("rounding", "scale", "narrow-sum")
    ]
    assert len(edits) == 2 * 10 + 1
    texts = (FORMS[: edit.start] + edit.text + FORMS[edit.stop :] for edit in edits)
    text = INCLUDES + "".join(text.replace("NAME", f"kernel{n}") for n, text in enumerate(texts))
    toolchain = NvccToolchain() if device == "cuda" else EmulatorToolchain(Compiler())
    build(BuildRequest(sources=(Source("forms.cu", text),)), toolchain)


def test_a_conversion_in_a_header_is_truncated_and_scaled_in_16_bits_only(write, command, tmp_path):
    write("store.cuh", HEADER)
    write("sub/outer.cuh", '#include "../store.cuh"')
    write("copy.cu", KERNEL)
    only = ("--only", "rounding", "--only", "scale", "--skip-probe", "launch-count")
    ran = command("warpcheck", "mutate", write("op.py", GATE), *only, "--cases", "2", "--json")
    assert [each["file"] for each in json.loads(ran.stdout)["mutants"]] == [str(tmp_path / "store.cuh")] * 2
    seen = {path.name for path in tmp_path.glob("saw *")}
    assert seen == {f"saw 100.375 {narrow}" for narrow in (100.5, 100.0, 102.5)}
