from pathlib import Path

import pytest

from warpcheck.toolchain.lexer import CannotParse
from warpcheck.toolchain.split import split

VARIED = Path(__file__).with_name("varied.cu").read_text()


def squeezed(text):
    return "".join(text.replace("\\\n", "").split())


def test_both_halves_keep_every_line_in_its_place():
    halves = split(VARIED)
    assert (halves.kernels, halves.has_templates) == ({"scale", "shift"}, True)
    for half, marker in ((halves.device, "x[i] += kOffset"), (halves.host, "out.zero_()")):
        assert half[: half.index(marker)].count("\n") == VARIED[: VARIED.index(marker)].count("\n")


@pytest.mark.parametrize(
    ("text", "on_host", "on_device"),
    [
        ("#include <torch/extension.h>", True, False),
        ("#include <cooperative_groups.h>", False, True),
        ("namespace cg", False, True),
        ("constexpr int kBlock", True, True),
        ("static const float kOffset", True, True),
        ("int calls = 0", True, False),
        ("explicit Affine(float gain) : gain(gain) {}", True, True),
        ("__int_as_float", False, True),
        ("return (count + block - 1) / block", True, True),
        ("thread_rank", False, True),
        ("#pragma unroll 1", False, True),
        ("__global__", False, True),
        ("torch::empty_like", True, False),
    ],
)
def test_each_part_goes_where_it_is_needed(text, on_host, on_device):
    halves = split(VARIED)
    assert (text in halves.host, text in halves.device) == (on_host, on_device)


@pytest.mark.parametrize("callee", ["k", "::a::b::k", "k<T, (N > 1), U<V<int>> >", "k_##suffix"])
def test_a_launch_becomes_a_call_after_its_configuration(callee):
    host = split(f"void f() {{ if (x) {callee} <<<n >> 1, dim3(2, 2)>>> (g(a), b); else h(); }}").host
    expected = f"if (x) (__cudaPushCallConfiguration(n >> 1, dim3(2, 2)) ? (void)0 : {callee}(g(a), b)); else"
    assert squeezed(expected) in squeezed(host)


def test_directives_inside_a_removed_body_stay_balanced():
    host = split("__global__ void k() {\n#if A\n#define N 1\n  a();\n#endif\n}").host
    assert squeezed(host) == squeezed("void k(); #if A #define N 1 #endif")


@pytest.mark.parametrize(
    "text",
    [
        "#ifdef __CUDACC__\nint a;\n#endif",
        "void f() { run([] __device__(int i) {}); }",
        "void f() { (*kernels[0])<<<1, 1>>>(); }",
        "__global__ void k() {",
        "void f() { thrust::sort(a, b); }",
    ],
)
def test_what_cannot_be_split_safely_is_left_to_nvcc(text):
    with pytest.raises(CannotParse):
        split(text)
