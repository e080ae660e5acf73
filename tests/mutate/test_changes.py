import pytest

from warpcheck.apps.mutate.mutants import mutants_of, mutants_of_target, stirred


def changed(body, change, element="float"):
    source = f"__global__ void kernel({element}* out, int n) {{\n{body}\n}}\n"
    return [mutant.after for mutant in mutants_of(source, True) if mutant.change == change]


@pytest.mark.parametrize(
    ("change", "body", "expected"),
    [
        ("bound", "if (i<n && j >= 2) f();", ["if (i<=n && j >= 2) f();", "if (i<n && j > 2) f();"]),
        ("bound", "x = static_cast<Pair<int>>(p->y << 2) >> 1;", []),
        ("guard", "if (i >= n) { return; }", ["if (false) { return; }"]),
        ("guard", "if (i < n) f();", ["if (true) f();"]),
        ("guard", "if constexpr (N > 1) f();", []),
        ("index", "out[i & 3] = 2;", ["out[(i & 3) + 1] = 2;"]),
        ("index", "__shared__ float tile[8][8], row[8];", []),
        ("index", "auto f = [&](int t) { return t; };", []),
        ("index", "int i = threadIdx.x - 1;", ["int i = blockIdx.x - 1;", "int i = threadIdx.x - 0;"]),
        ("stride", "int at = row * sizes.stride[0] + c;", ["int at = row * 1 + c;"]),
        ("stride", "const int* p = q; float y = a * b;", []),
        ("barrier", "__syncthreads();", ["(void)0;"]),
        ("initial-value", "float sum = 0.0f;", ["float sum = 1.0f;"]),
        ("initial-value", "float top = -INFINITY;", ["float top = 0.0f;"]),
        ("initial-value", "bool first = i == 0;", []),
        ("accumulator", "double sum = 0;", ["float sum = 0;"]),
        ("accumulator", "int count = 0; count += n;", []),
        ("accumulator", "float a = 2; a += n, b = a;", []),
        ("arithmetic", "x = -a + b; ++i;", ["x = -a - b; ++i;"]),
        (
            "constant",
            "x = 0.5f * y / (1.0 + z);",
            ["x = 0.51f * y / (1.0 + z);", "x = 0.5f * y / (1.02 + z);"],
        ),
        ("constant", "float a = 1.0f, b = 1e-5f + 0.f, c = -1e30f, d = 0x1e5 + 2;", []),
        ("rounding", "h = __float2half_rn(x);", ["h = __float2half_rz(x);"]),
        ("rounding", "h = __float2half_rz(x); y = __half2float(h); out[0] = x + y;", []),
        ("scale", "h = __float2bfloat16(a + b);", ["h = __float2bfloat16((a + b) * 1.02f);"]),
        ("scale", "h = (half)x[i] + y;", ["h = (half)((x[i]) * 1.0025f) + y;"]),
        ("scale", "h = static_cast<at::Half>(x);", ["h = static_cast<at::Half>((x) * 1.0025f);"]),
        ("scale", "x = sizeof(half) * f(half); h = T(0);", []),
        ("narrow-sum", "float sum = 0; sum += out[0];", []),
        ("grid", "int tiles = (n + TILE - 1) / TILE;", ["int tiles = (n + 0) / TILE;"]),
        ("bound", 'assert(i < n); /* i < n */ puts("i < n");', []),
    ],
)
def test_each_kind_of_change(change, body, expected):
    assert changed(body, change) == expected


def test_a_running_sum_is_narrowed():
    (after,) = changed("float sum = 0;\nfor (int i = 0; i < n; ++i) sum += out[i];", "accumulator")
    assert "sum = __uint_as_float((__float_as_uint(sum + (out[i]))" in after


def test_a_running_sum_gets_its_functions_16_bit_type():
    body = "float sum = 0;\nsum += n;"
    assert changed(body, "narrow-sum", "scalar_t") == ["sum = scalar_t(sum + (n));"]
    assert changed(body, "narrow-sum", "half") == ["sum = __half2float(__float2half(sum + (n)));"]


def test_a_store_converts_unless_it_copies():
    assert changed("out[0] = x * 2; out[1] = in[1];", "scale", "at::BFloat16") == [
        "out[0] = (x * 2) * 1.02f; out[1] = in[1];"
    ]


def test_a_template_has_no_16_bit_mutants_unless_the_sources_name_such_a_type():
    source = "template <class T> __global__ void k(T* out, float x) { out[0] = T(x); }"
    for header, expected in (("// half", set()), ("#include <cuda_fp16.h>", {"rounding", "scale"})):
        assert {each.change for each in mutants_of_target("op", [source], [header])} == {"index", *expected}


def test_host_code_is_left_alone():
    assert mutants_of("void host(int n) { if (n < 2) n = n + 1; }\n__global__ void declared(int n);") == []


def test_a_mutant_names_the_users_line_and_keeps_its_id_when_that_moves():
    source = '#line 40 "op.py"\n{}__global__ void k() {{\n  __syncthreads(\n);\n}}\n'
    (first,), (moved,) = (mutants_of(source.format(gap)) for gap in ("", "\n\n"))
    assert (first.file, first.line, moved.line) == ("op.py", 41, 43)
    assert first.id == moved.id
    assert first.edit.text.count("\n") == 1


def test_equal_lines_get_different_ids_and_a_sample_has_every_kind():
    mutants = mutants_of("__global__ void k() {\n" + "a[i] = b[j];\n" * 9 + "__syncthreads();\n}")
    assert len({mutant.id for mutant in mutants}) == len(mutants) == 19
    assert {mutant.change for mutant in stirred(mutants, 3)[:2]} == {"index", "barrier"}


@pytest.mark.parametrize(
    "source", ["", "__global__", "__global__ void k() { if (", "__device__ f() { a] []; }"]
)
def test_broken_source_gives_no_error(source):
    assert mutants_of(source) == []
