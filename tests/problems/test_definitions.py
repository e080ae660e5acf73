import re

import pytest
import torch
from safetensors.torch import save_file

from warpcheck.formats.definitions.definition import read_definition
from warpcheck.formats.definitions.solution import read_solution
from warpcheck.formats.definitions.style import takes_destinations
from warpcheck.formats.load import load_kernel, load_subjects
from warpcheck.inputs.reach import reach_of
from warpcheck.inputs.tensors import make_arguments
from warpcheck.model.case import Case
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.formulas import evaluate

VAR = {"type": "var"}
RAGGED = {
    "axes": {"batch_size": VAR, "ends": VAR, "tokens": VAR, "pages": VAR},
    "constraints": ["ends == batch_size + 1", "tokens == indptr[-1].item()", "cache.shape[0] > 1"],
    "inputs": {
        "cache": {"shape": ["pages"], "dtype": "float32"},
        "indptr": {"shape": ["ends"], "dtype": "int32"},
        "slots": {"shape": ["tokens"], "dtype": "int32"},
    },
    "outputs": {"sums": {"shape": ["batch_size"], "dtype": "float32"}},
    "reference": "import torch\ndef run(cache, indptr, slots):\n"
    "    return torch.stack([cache[slots[a:b].long()].sum() for a, b in zip(indptr, indptr[1:])])",
}
CUDA = """
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>
#include <cuda_runtime.h>
__global__ void scale(const float* x, float factor, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] * factor;
}
void run(tvm::ffi::TensorView x, double factor, tvm::ffi::TensorView y) {
  TVM_FFI_ICHECK(x.IsContiguous()) << "x has gaps";
  TVM_FFI_ICHECK_EQ(x.device().device_type, kDLCUDA);
  auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, x.device().device_id));
  int n = x.numel();
  if (n) scale<<<BLOCKS, 128, 0, stream>>>((const float*)x.data_ptr(), factor, (float*)y.data_ptr(), n);
}
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, run);
"""


def case(rules, choices=(), **dims):
    return Case(dims=rules.nominal | dims, dtype="float32", choices=dict(choices))


def test_only_the_workloads_are_promised_and_constant_axes_stay(problems):
    rules = problems.rules(problems.definition())[""]
    assert reach_of(rules, case(rules, rows=4)) == "declared"
    assert reach_of(rules, case(rules, {"factor": 1}, rows=37)) == "declared"
    assert reach_of(rules, case(rules, rows=37)) == "nearby"
    assert reach_of(rules, case(rules, rows=5)) == "nearby"
    assert not rules.admits(case(rules, width=9))


def test_constraints_hold_and_indices_stay_in_what_they_index(problems):
    rules = problems.rules(problems.definition(workloads=(), **RAGGED))[""]
    made = make_arguments(rules, case(rules, batch_size=3, tokens=30, pages=31))
    assert (len(made["indptr"]), int(made["indptr"][-1])) == (4, 30)
    assert len(set(made["slots"].tolist()) & set(range(31))) == 30
    assert not rules.admits(case(rules, batch_size=1, tokens=1, pages=1))


def test_a_causal_sequence_has_no_more_queries_than_keys(problems):
    ends = {"shape": ["ends"], "dtype": "int32"}
    address = problems.definition(
        name="causal",
        workloads=(),
        axes={"ends": VAR, "queries": VAR, "keys": VAR},
        inputs={"qo_indptr": ends, "kv_indptr": ends},
        outputs={"out": ends},
        constraints=["queries == qo_indptr[-1]", "keys == kv_indptr[-1]"],
    )
    rules = problems.rules(address)[""]
    queries, keys = make_arguments(rules, case(rules, ends=9, queries=50, keys=60)).values()
    assert (keys.diff() >= queries.diff()).all()
    assert keys[-1] == 60


def test_a_workload_gives_its_stored_tensors(problems, tmp_path):
    stored = {"indptr": torch.tensor([0, 0, 3]).int(), "slots": torch.tensor([4, 4, 1]).int()}
    save_file(stored, tmp_path / "blob.safetensors")
    inputs = {
        name: {"type": "safetensors", "path": "./blob.safetensors", "tensor_key": name} for name in stored
    }
    workload = {"axes": {"batch_size": 2, "ends": 3, "tokens": 3, "pages": 5}, "inputs": inputs}
    rules = problems.rules(problems.definition(workloads=[{"workload": workload}], **RAGGED))[""]
    assert make_arguments(rules, case(rules))["slots"].tolist() == [4, 4, 1]
    assert make_arguments(rules, case(rules, pages=3))["slots"].max() < 3


def test_a_definition_may_make_its_own_inputs(problems):
    maker = (
        "import torch\ndef make(axes, device):\n    return dict(x=torch.eye(axes['rows'], 8), factor=3.0)\n"
    )
    address = problems.definition(
        workloads=(), custom_inputs_entrypoint="make", reference=maker + "run = torch.mul"
    )
    rules = problems.rules(address)[""]
    made = make_arguments(rules, case(rules, rows=3))
    assert made["x"].equal(torch.eye(3, 8))
    assert made["factor"] == 3


def test_outputs_may_be_returned_in_any_form_from_a_package(problems):
    sources = {"main.py": "from .forms import run", "forms.py": "run = lambda x, factor: {'y': x * factor}"}
    address = problems.definition(sources=sources, spec={"destination_passing_style": False})
    assert [side(torch.ones(2), 3.0).tolist() for side in load_kernel(address)] == [[3, 3], [3, 3]]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("assert len(x) in (4, 37); y.copy_(x * factor)", ("pass", set())),
        ("y.copy_(x * factor + (len(x) == 37))", ("fail", {"declared"})),
        ("y.copy_(x * factor + (len(x) == 1))", ("fail", {"nearby"})),
    ],
)
def test_a_verdict_tells_the_workloads_from_other_sizes(problems, judge, body, expected):
    assert judge(problems.definition(body), cases=14) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("blocks", "verdict"), [("(n + 127) / 128", "pass"), ("1", "fail")])
def test_cuda_with_a_tvm_ffi_binding(problems, judge, blocks, verdict):
    spec = {"language": "cuda", "entry_point": "main.cu::run"}
    address = problems.definition(spec=spec, sources={"main.cu": CUDA.replace("BLOCKS", blocks)})
    assert judge(address, cases=30)[0] == verdict


@pytest.mark.parametrize(("spec", "passes"), [({}, False), ({"languages": ["pytorch"]}, True)])
def test_only_sol_execbench_forgives_one_element_in_a_hundred(problems, rule, spec, passes):
    assert rule(problems.definition("y.copy_(x * factor); y[36:, 0] += 1", spec=spec))[0] is passes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": {"x": {"shape": ["rows"]}}}, "definition.json: `inputs.x.dtype` is missing"),
        ({"axes": {"rows": {"type": "const", "value": "8"}}}, "`axes.rows.value` must be a whole number"),
        (
            {"outputs": {"y": {"shape": ["n"], "dtype": "bool"}}},
            "`outputs.y.shape[0]` must be one of rows, width",
        ),
        ({"reference": "def run(factor, x): ..."}, "definition.json: `inputs` are passed in their order"),
        ({"reference": "x = 1"}, "definition.json: `reference` defines no function `run`"),
        ({"reference": "\ndef run(:"}, "definition.json#reference:2: syntax error"),
        ({"spec": {"language": "rust"}}, "solution.json: `spec.language` must be one of python"),
        ({"spec": {"entry_point": "other.py::run"}}, "solution.json: `spec.entry_point` names other.py"),
        ({"sources": {"../main.py": "x"}}, "solution.json: `sources[0].path` leaves its folder"),
        ({"sources": {"/main.py": "x"}}, "solution.json: `sources[0].path` leaves its folder"),
        ({"sources": {"main.py": "x", "main.py/a": "x"}}, "`sources[1].path` clashes"),
        ({"workloads": [{"axes": {"rows": 1}}, {"axes": {}}]}, "workload.jsonl:2: `axes.rows` is missing"),
        ({"workloads": [{"axes": {"rows": 1}, "inputs": {"xx": {}}}]}, "`inputs.xx` is no input"),
        (
            {"workloads": [{"axes": {"rows": 1}, "inputs": {"x": {"type": "scalar"}}}]},
            "`inputs.x` is a scalar",
        ),
        (
            {"workloads": [{"axes": {"rows": 1}, "tolerance": {"max_rtol": -1}}]},
            "must be a number of 0 or more",
        ),
        ({"workloads": [{"definition": "other"}]}, "workload.jsonl:1: `definition` is not 'scale'"),
    ],
)
def test_a_bad_file_is_named_with_its_field(problems, changes, message):
    with pytest.raises(WarpcheckError, match=re.escape(message)):
        load_subjects(problems.definition(**changes))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(problems, encoding):
    address = problems.definition()
    for file in address.file.parent.iterdir():
        file.write_text(file.read_text().replace("\n", "\r\n") + "\r\n", encoding)
    assert [each.dims["rows"] for each in problems.rules(address)[""].listed] == [4, 37]


def test_a_stated_tolerance_sets_the_precision(problems):
    workload = {"axes": {"rows": 2}, "tolerance": {"max_rtol": 0.001}}
    assert load_subjects(problems.definition(workloads=[workload]))[0].target.precision == "tf32"
    assert load_subjects(problems.definition())[0].target.precision is None


@pytest.mark.slow
def test_a_solutions_cuda_can_be_mutated(problems, command):
    spec = {"language": "cuda", "entry_point": "main.cu::run"}
    address = problems.definition(spec=spec, sources={"main.cu": CUDA.replace("BLOCKS", "(n + 127) / 128")})
    done = command(
        "warpcheck", "mutate", address.kernel_file, "--mutants", "2", "--cases", "20", "--seed", "1"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 of 2" in done.stdout


def with_a_table(problems, size):
    """Its constant axis alone is over the emulator's usual budget."""
    return problems.definition(
        workloads=[{"axes": {"rows": 2}, "inputs": {}}],
        axes={"rows": {"type": "var"}, "size": {"type": "const", "value": size}},
        inputs={name: {"shape": [axis], "dtype": "float32"} for name, axis in (("x", "rows"), ("t", "size"))},
        outputs={"y": {"shape": ["rows"], "dtype": "float32"}},
        reference="def run(x, t):\n    return x * t[-1]\n",
        sources={"main.py": "def run(x, t, y):\n    y.copy_(x * t[-1] + (len(x) == 1))\n"},
    )


def test_a_large_constant_axis_still_gets_a_search(problems, judge):
    assert judge(with_a_table(problems, 2**22 + 1), cases=4) == ("fail", {"nearby"})


def test_a_sample_alone_is_no_pass(problems, check):
    address = with_a_table(problems, 2**26 + 1)
    result = check(address.file, kernel_file=address.kernel_file, pytorch=True, device="emulator")
    assert result.verdict == "unchecked" and "no whole case" in result.problems[0]


@pytest.mark.slow
def test_host_code_cannot_abort_over_a_limit_of_the_emulator(problems, check):
    source = CUDA.replace("BLOCKS", "n > 4096 ? 1 << 22 : (n + 127) / 128")
    source = source.replace("n);\n}\nTVM", "n);\n  if (cudaGetLastError()) abort();\n}\nTVM")
    workloads = [
        {"axes": {"rows": n}, "inputs": {"factor": {"type": "scalar", "value": 2.0}}} for n in (4, 600)
    ]
    spec = {"language": "cuda", "entry_point": "main.cu::run"}
    address = problems.definition(spec=spec, workloads=workloads, sources={"main.cu": source})
    result = check(address.file, kernel_file=address.kernel_file, device="emulator", cases=4)
    assert "abort" in source and not [each for each in result.findings if each.kind == "crash"]


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"constraints": ["x.max() < limit"]}, "is not applied: no input gives `limit`"),
        ({"name": "shift"}, "the solution is for `scale`, and this is `shift`"),
        (
            {
                "workloads": [
                    {"axes": {"rows": 1}, "inputs": {n: {"type": "random"} for n in ("x", "factor", "b")}}
                ]
            },
            "the workloads give `b`, which is no input",
        ),
    ],
)
def test_what_the_harnesses_pass_over_gets_a_note(problems, changes, note):
    assert note in " ".join(load_subjects(problems.definition(**changes))[0].notes)


def test_boundaries_need_no_constraint_where_the_names_tell(problems):
    ends = {"shape": ["ends"], "dtype": "int32"}
    inputs = {"qo_indptr": ends, "kv_indptr": ends, "q": {"shape": ["queries"], "dtype": "float32"}}
    address = problems.definition(
        workloads=(),
        axes={"ends": VAR, "queries": VAR, "keys": VAR},
        inputs=inputs | {"kv_indices": {"shape": ["keys"], "dtype": "int32"}},
        outputs={"out": ends},
    )
    rules = problems.rules(address)[""]
    made = make_arguments(rules, case(rules, ends=4, queries=50, keys=60))
    assert (made["qo_indptr"][-1], made["kv_indptr"][-1]) == (50, 60)


def with_a_maker(problems, made, body="y.copy_(x * factor)"):
    custom = {name: {"type": "custom"} for name in ("x", "factor")}
    return problems.definition(
        body,
        workloads=[{"axes": {"rows": rows, "mode": rows % 2}, "inputs": custom} for rows in (4, 5)],
        custom_inputs_entrypoint="make",
        reference=f"import torch\ndef make(axes, device):\n    {made}\nrun = torch.mul",
    )


def test_a_maker_gets_a_workloads_further_axes(problems, rule):
    address = with_a_maker(problems, "return dict(x=torch.randn(axes['rows'], 8), factor=2.0 + axes['mode'])")
    rules = problems.rules(address)[""]
    assert [make_arguments(rules, each)["factor"] for each in rules.listed] == [2, 3]
    assert rule(address) == (True, None)


def test_a_makers_layout_is_the_promised_one(problems, judge):
    made = "return dict(x=torch.randn(8, axes['rows']).T, factor=2.0)"
    address = with_a_maker(problems, made, "assert x.T.is_contiguous(); y.copy_(x * factor)")
    assert judge(address) == ("pass", set())


@pytest.mark.parametrize(
    ("made", "spread"),
    [
        ("x = torch.randn(axes['rows'], 8) * torch.full((), 100.0).item()", 100),
        ("x = torch.randn(axes['rows'], 8); [x.add_(0) for _ in range(2000)]", 1),
    ],
)
def test_a_maker_whose_values_cannot_be_traced_gives_them_itself(problems, made, spread):
    rules = problems.rules(with_a_maker(problems, f"{made}; return dict(x=x, factor=2.0)"))[""]
    assert rules.tensors["x"].transform is not None
    assert spread / 2 < make_arguments(rules, rules.listed[0])["x"].std() < spread * 2


@pytest.mark.parametrize(
    ("source", "takes"),
    [
        ("def run(x, factor=1.0, **more):\n    return x * factor", False),
        ("def run(x, factor, y):\n    return y.copy_(x * factor)", True),
        ("def run(*given):\n    given[2].zero_()", True),
        ('PYBIND11_MODULE(m, m) { m.def("run", &go); }\nTensor go(Tensor x, // a, b\n double f) {}', False),
        ('PYBIND11_MODULE(m, m) { m.def("run", &go); }\nvoid go(Tensor x, double f, Tensor y) {}', True),
    ],
)
def test_a_solution_that_does_not_say_shows_whether_it_takes_destinations(problems, source, takes):
    language, file = ("python", "main.py") if source.startswith("def") else ("cuda", "main.cu")
    address = problems.definition(
        spec={"language": language, "entry_point": f"{file}::run"}, sources={file: source}
    )
    assert takes_destinations(read_definition(address.file), read_solution(address.kernel_file)) is takes


def test_sol_execbench_links_the_driver_unasked(problems):
    spec = {"languages": ["cuda_cpp"], "entry_point": "main.cu::run"}
    address = problems.definition(spec=spec, sources={"main.cu": "void run() { cuInit(0); }"})
    assert read_solution(address.kernel_file).flags == {"extra_ldflags": ["-lcuda"]}


@pytest.mark.parametrize(
    ("rest", "is_drawn"),
    [("", False), ("x += large[:8].sign().abs() - 1", True), ("x = x * large[0].abs().sign()", True)],
)
def test_a_makers_large_tensors_are_drawn_only_if_needed(problems, tmp_path, rest, is_drawn):
    seen = tmp_path / "seen.txt"
    made = f"large = torch.randn(2**24 + 1); x = torch.eye(axes['rows'], 8); {rest or 'pass'}"
    made += f"; open({str(seen)!r}, 'w').write(large.device.type); return dict(x=x, factor=2.0)"
    rules = problems.rules(with_a_maker(problems, made))[""]
    given = evaluate(rules.tensors["x"].transform, rules.known(rules.nominal), torch.zeros(4, 8))
    assert given.equal(torch.eye(4, 8))
    assert seen.read_text() == ("cpu" if is_drawn else "meta")
