import re

import pytest

from tests.problems.conftest import TASK_REFERENCE
from warpcheck.formats.load import load_subjects
from warpcheck.inputs.reach import reach_of
from warpcheck.inputs.tensors import make_arguments
from warpcheck.model.case import Case
from warpcheck.model.errors import WarpcheckError

FILES = """
files: [{name: submission.py, source: "@SUBMISSION@"}, {name: reference.py, source: reference.py}]
lang: py
"""
STYLES = """
import torch
def generate_input(n, style, step=1):
    return torch.rand(n) if style == "drawn" else torch.arange(n) * float(step)
def ref_kernel(data):
    return data + 1
"""
EITHER_ROOT = """
import torch
def generate_input(n):
    return torch.rand(n) + 1
def ref_kernel(data):
    return data.sqrt()
def check_implementation(data, output):
    return "" if (output * output).allclose(data, rtol=1e-4) else "it is no root"
"""


def test_only_the_listed_combinations_of_sizes_are_promised(problems):
    rules = problems.rules(problems.task())[""]
    sizes = [(2, 8), (6, 4), (9, 16), (2, 4)]
    reaches = [reach_of(rules, Case(dims={"rows": r, "width": w}, dtype="float32")) for r, w in sizes]
    assert reaches == ["declared", "declared", "declared", "nearby"]


def test_arguments_that_are_no_sizes_keep_their_listed_values(problems):
    tests = "tests: [{n: 3, style: drawn}, {n: 4, style: ramp}, {n: 5, style: ramp, step: 2}]"
    variants = problems.rules(problems.task(task=FILES + tests, reference=STYLES))
    assert list(variants) == ["style=drawn", "style=ramp"]
    made = [
        make_arguments(variants["style=ramp"], each)["data"].tolist()
        for each in variants["style=ramp"].listed
    ]
    assert made == [[0, 1, 2, 3], [0, 2, 4, 6, 8]]


@pytest.mark.parametrize(
    ("body", "verdict", "passes_rule"),
    [
        ("return data[0].neg_().min(1).values.neg()", ("pass", set()), True),
        ("return data[0][:, :8].amax(1)", ("fail", {"declared"}), False),
    ],
)
def test_a_submission_gets_our_verdict_and_the_tasks(problems, judge, rule, body, verdict, passes_rule):
    address = problems.task(body)
    assert judge(address) == verdict
    assert rule(address)[0] is passes_rule


def test_an_output_may_be_narrower_than_the_references(problems, judge):
    reference = EITHER_ROOT.partition("def check")[0].replace("data.sqrt()", "data.double().cumsum(0)")
    address = problems.task("return data.cumsum(0)", task=FILES + "tests: [{n: 600}]", reference=reference)
    assert judge(address) == ("pass", set())


@pytest.mark.slow
@pytest.mark.parametrize(("body", "verdict"), [("return -data.sqrt()", "pass"), ("return data", "fail")])
def test_a_check_that_never_asks_the_reference_judges_each_case(problems, judge, body, verdict):
    assert (
        judge(problems.task(body, task=FILES + "tests: [{n: 6}]", reference=EITHER_ROOT), cases=30)[0]
        == verdict
    )


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (FILES, "task.yml: `tests` is missing"),
        (FILES + "tests: [7]", "task.yml: `tests[0]` must be an object"),
        (FILES + "tests: [{size: 7}]", "does not suit `generate_input`"),
        (
            FILES + "tests: [{n: '3', style: drawn}]",
            "task.yml: with {'step': 1, 'n': '3', 'style': 'drawn'} from",
        ),
        (FILES.replace("source: ref", "source: " + "x" * 300), "`files[1].source` must be a file's path"),
        (FILES + "tests: [", "task.yml: this is not YAML"),
        (FILES.replace("lang: py", "lang: go"), "task.yml: `lang` must be one of py, cu"),
        (FILES.replace("name: ref", "name: ../ref"), "`files[1].name` leaves its folder"),
        (FILES.replace("source: ref", "source: ../../../ref"), "`files[1].source` leaves its folder"),
        (FILES.replace("source: ref", "source: no_ref"), "`files[1].source` names no_reference.py"),
    ],
)
def test_a_bad_task_is_named_with_its_field(problems, task, message):
    with pytest.raises(WarpcheckError, match=re.escape(message)):
        load_subjects(problems.task(task=task, reference=STYLES))


@pytest.mark.parametrize(("large", "nominal"), [(2**27, 3), (2**30, 2**30)])
def test_a_large_variant_starts_small_unless_no_device_can_judge_it(problems, large, nominal):
    tests = f"tests: [{{n: 3, style: drawn}}, {{n: {large}, style: ramp}}]"
    rules = problems.rules(problems.task(task=FILES + tests, reference=STYLES))["style=ramp"]
    assert rules.nominal == {"n": nominal}
    assert [each.dims for each in rules.listed] == [{"n": large}]


def test_a_large_variant_is_searched_and_its_unjudged_case_is_counted(problems, check):
    tests = f"tests: [{{n: 3, style: drawn}}, {{n: {2**27}, style: ramp}}]"
    address = problems.task("return data + 1", task=FILES + tests, reference=STYLES)
    result = check(address.file, kernel_file=address.kernel_file, pytorch=True, device="emulator", cases=4)
    assert result.verdict == "pass"
    assert any(note.startswith("0 of the 1 listed cases with style=ramp") for note in result.notes)


def test_a_case_whose_inputs_would_take_hours_to_make_is_skipped(problems, check):
    reference = """
        import torch
        def generate_input(n):
            rows = torch.ones(1, 1).expand(n, 2**45 if n > 4 else 1)
            return torch.randn(n, n).tril().cumsum(0) + rows @ rows.T
        ref_kernel = check_implementation = lambda data: data * 2
    """
    address = problems.task("return data * 2", task=FILES + "tests: [{n: 2}, {n: 5}]", reference=reference)
    result = check(address.file, kernel_file=address.kernel_file, pytorch=True, cases=3)
    assert result.verdict == "pass"
    assert any(note.startswith("1 of the 2 listed cases") and "too large" in note for note in result.notes)


@pytest.mark.parametrize(
    "cheap",
    [
        "torch.ones(1, 1).expand(n, 2**45).T",
        "torch.sparse_coo_tensor([[0], [0]], [1.0], (2**22,) * 2, check_invariants=True) * torch.ones(())",
    ],
    ids=["view", "sparse"],
)
def test_huge_tensors_that_cost_nothing_do_not_skip_a_case(problems, check, cheap):
    reference = f"""
        import torch
        def generate_input(n):
            if n > 4:
                {cheap}
            return torch.randn(n, n).tril().cumsum(0) + torch.rand(n, n) @ torch.rand(n, n)
        ref_kernel = check_implementation = lambda data: data * 2
    """
    tests = FILES + "tests: [{n: 2}, {n: 5}]"
    address = problems.task("return data * (2 + (len(data) > 4))", task=tests, reference=reference)
    assert check(address.file, kernel_file=address.kernel_file, pytorch=True, cases=3).verdict == "fail"


@pytest.mark.parametrize("then", ["", ".cpu().cuda()"])
def test_a_tensor_keeps_the_order_of_its_axes(problems, judge, then):
    reference = f"""
import torch
def generate_input(batch, n):
    return torch.randn(batch, n, 2 * n).permute(1, 2, 0){then}
def ref_kernel(data):
    return data + 1
"""
    body = "assert data.permute(2, 0, 1).is_contiguous(); return data + 1"
    tests = "tests: [{batch: 1, n: 4}, {batch: 3, n: 5}]"
    assert judge(problems.task(body, task=FILES + tests, reference=reference)) == ("pass", set())


def test_adding_to_a_destination_is_wrong_on_its_own_problem_even_beside_a_large_sum(problems, judge):
    reference = TASK_REFERENCE.replace("x.amax(1)", "x.amax(1) + 1e6")
    address = problems.task("return data[1].add_(data[0].amax(1) + 1e6)", reference=reference)
    assert judge(address) == ("fail", {"declared"})
