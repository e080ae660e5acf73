import pytest

from warpcheck.apps.mutate.mutants import mutants_of, stirred


def changed(body, change):
    source = f"__global__ void kernel(float* out, int n) {{\n{body}\n}}\n"
    return [mutant.after for mutant in mutants_of(source) if mutant.change == change]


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
        ("grid", "int tiles = (n + TILE - 1) / TILE;", ["int tiles = (n + 0) / TILE;"]),
        ("bound", 'assert(i < n); /* i < n */ puts("i < n");', []),
    ],
)
def test_each_kind_of_change(change, body, expected):
    assert changed(body, change) == expected


def test_a_running_sum_is_narrowed():
    (after,) = changed("float sum = 0;\nfor (int i = 0; i < n; ++i) sum += out[i];", "accumulator")
    assert "sum = __uint_as_float((__float_as_uint(sum + (out[i]))" in after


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
