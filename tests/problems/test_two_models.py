from dataclasses import replace
from itertools import islice

import pytest

from warpcheck.engine.phases.baseline import candidates
from warpcheck.formats.load import load_subjects
from warpcheck.model.address import Address
from warpcheck.model.case import Case

HALF = """
import torch
class Model(torch.nn.Linear):
    pass
class ModelNew(torch.nn.Linear):
    def forward(self, x):
        assert x.dtype == self.weight.dtype == torch.bfloat16
        return super().forward(x)
def get_inputs():
    return [torch.randn(4, 8)]
def get_init_inputs():
    return [8, 3]
"""
SIX_SIZES = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x + 1
A, B, C, D, E, F = 512, 512, 32, 3, 3, 3
def get_inputs():
    return [torch.randn(A, B, C, D, E, F)]
"""
OWN_DTYPES = "assert (self.weight.dtype, self.scale.dtype) == (torch.float8_e4m3fn, torch.float32)"


def test_the_listed_shapes_are_the_promised_ones(problems):
    listed = problems.rules(problems.models())[""].listed
    assert [each.dims for each in listed] == [{"ROWS": 2, "WIDTH": 8}, {"ROWS": 7, "WIDTH": 16}]


@pytest.mark.parametrize(
    ("first", "verdict", "passes_rule"),
    [(OWN_DTYPES, ("pass", set()), True), ("x = x + (len(x) == 7)", ("fail", {"declared"}), False)],
)
def test_two_models_keep_their_dtypes(problems, judge, rule, first, verdict, passes_rule):
    address = problems.models(first)
    assert judge(address) == verdict
    assert rule(address)[0] is passes_rule


@pytest.mark.parametrize("wanted", [[64, 64, 2, 3, 3, 3], [128, 128, 2, 2, 2, 2]])
def test_a_baseline_is_soon_tried_with_whole_tiles_and_shared_sizes(problems, write, wanted):
    address = problems.models()
    address.file.write_text(SIX_SIZES)
    write("scaled/shapes.py", "SHAPES = [dict(A=n, B=n, C=n // 16, D=3, E=3, F=3) for n in (512, 1024)]")
    rules = problems.rules(address)[""]
    first = islice(candidates(rules, Case(dims=rules.nominal, dtype="float32")), 14)
    assert wanted in [list(case.dims.values()) for case in first]


def test_a_cast_pair_is_promised_that_dtype_alone(problems, write, rule, tmp_path):
    address = Address(root=tmp_path, file=write("pair.py", HALF))
    cast = replace(address, cast="bfloat16")
    assert problems.rules(cast)[""].dtypes == ("bfloat16",)
    assert (rule(address)[0], rule(cast)[0]) == (False, True)


ONLY_FOR_LARGE = """
import torch, triton, triton.language as tl
@triton.jit
def increment(x, out):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at) + 1)
class Model(torch.nn.Module):
    def forward(self, x):
        if len(x) != 2**23:
            return x + 1
        increment[(len(x) // 1024,)](x, out := torch.empty_like(x))
        return out
"""


def test_a_kernel_for_the_large_listed_shape_alone_does_the_work(problems, write, check):
    pytest.importorskip("triton")
    address = problems.models()
    address.file.write_text(SIX_SIZES.replace("randn(A, B, C, D, E, F)", "randn(A)"))
    address.kernel_file.write_text(ONLY_FOR_LARGE)
    write("scaled/shapes.py", "SHAPES = [dict(A=512), dict(A=2**23)]")
    assert check(address.file, kernel_file=address.kernel_file, cases=4).verdict == "pass"


@pytest.mark.parametrize("key", ["bfloat16", "torch.bfloat16"])
def test_the_rule_reads_a_tolerance_in_either_spelling(problems, write, rule, key):
    address = problems.models("x = x * 1.1")
    write("scaled/problem.yaml", f"tolerance:\n  {key}: 2e-1")
    assert rule(address) == (True, None)


def test_the_rule_does_not_answer_for_a_check_of_the_problems_own(problems, write, rule):
    address = problems.models("x = x * 1.1")
    write("scaled/check.py", "print('PASS')")
    assert rule(address)[0] is None


def test_a_listed_float_that_cannot_be_set_is_not_dropped_unsaid(problems, write, rule):
    address = problems.models()
    address.file.write_text(
        address.file.read_text().replace("return [WIDTH]", "P; return [WIDTH]") + "P = 0.9"
    )
    write("scaled/shapes.py", "SHAPES = [dict(rows=2, P=0.9, label='a'), dict(rows=3, P=0.5, label='b')]")
    notes = [note for note in load_subjects(address)[0].notes if "reference's value" in note]
    assert [note[:3] for note in notes] == ["`P`"]
    assert rule(address)[0] is None
