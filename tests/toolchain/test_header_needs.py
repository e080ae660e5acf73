import pytest

from warpcheck.toolchain import header_needs

KERNEL = "__global__ void k(float* x) { x[0] = fmaxf(x[0], -FLT_MAX); }\n"
MODULE = """#include <torch/extension.h>
#line 7 "pair.py"
torch::Tensor run(torch::Tensor x);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", run, "{ using"); }
"""


@pytest.mark.parametrize(
    ("line", "may_do"),
    [
        ("#include <cuda_runtime.h>\n#include <cmath>\n#define TILE 16\n#pragma unroll", True),
        ("// std::exp is half as fast", True),
        ("constexpr int half_width = 2;", True),
        ("using namespace std;", False),
        ("template __global__ void scale<c10::Half>(c10::Half*);", False),
        ("__device__ __half widen(float x);", False),
        ("#ifdef CUDA_VERSION_OR_ANY_OTHER\n#endif", False),
        ("#undef __CUDA_NO_HALF2_OPERATORS__", False),
        ("#include <cuda_fp16.h>", False),
        ('#include "own.cuh"', False),
        ("#include <own.cuh>", False),
    ],
)
def test_device_code_goes_without_torch_only_if_it_cannot_tell(line, may_do):
    assert header_needs.basics_may_do(f"{line}\n{KERNEL}") == may_do


@pytest.mark.parametrize(
    ("line", "only_lists"),
    [
        ("#include <vector>\nstd::vector<torch::Tensor> both(torch::Tensor x, int64_t dim = 1);", True),
        ("torch::Tensor twice(torch::Tensor x) { return x * 2; }", False),
        ("using namespace torch;", False),
        ("#include <ATen/cuda/CUDAContext.h>", False),
        ("#if TORCH_VERSION_MAJOR < 2\n#error too old\n#endif", False),
    ],
)
def test_a_source_with_code_of_its_own_gets_more_than_the_tensor_class(line, only_lists):
    assert header_needs.only_lists_functions(MODULE + line) == only_lists


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("#include <torch/types.h>\n#include <torch/extension.h>\n", "torch/extension.h"),
        ("#include <torch/types.h>\nint x;\n#include <torch/extension.h>\n", "torch/types.h"),
        ("#define NDEBUG\n#include <torch/extension.h>\n", None),
    ],
)
def test_only_a_leading_include_is_precompiled(text, header):
    assert header_needs.torch_header(text) == header
