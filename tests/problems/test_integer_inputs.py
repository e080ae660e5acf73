import pytest
import torch

from warpcheck.inputs.tensors import make_arguments
from warpcheck.model.case import Case

PACKED = "experts, weights = ids >> 16, (ids & 0xFFFF).to(torch.int16).view(torch.bfloat16).float()"
LOW_HALF = "experts, weights = ids & 0xFFFF, (ids >> 16).to(torch.int16).view(torch.float16).float()"
PLAIN = "experts, weights = ids.long(), torch.ones(ids.shape, device=ids.device)"
LOOP = "sum(((experts == e) * weights).sum(1, keepdim=True) * table[e, :4] for e in range(12))"
LOOKUP = "(table[:, :4][experts.long()] * weights[..., None]).sum(1)"


def source(unpacking, result):
    return f"import torch\ndef run(ids, table):\n    {unpacking}\n    return {result}\n"


def routed(problems, unpacking, result, solution=None, width=4):
    constants = {"top_k": 4, "experts": 12, "width": width, "four": 4}
    return problems.definition(
        workloads=(),
        axes={"tokens": {"type": "var"}} | {n: {"type": "const", "value": v} for n, v in constants.items()},
        inputs={
            "ids": {"shape": ["tokens", "top_k"], "dtype": "int32"},
            "table": {"shape": ["experts", "width"], "dtype": "float32"},
        },
        outputs={"y": {"shape": ["tokens", "four"], "dtype": "float32"}},
        reference=source(unpacking, result),
        sources={"main.py": source(solution or unpacking, result)},
    )


@pytest.mark.parametrize("result", [LOOP, LOOKUP], ids=["loop", "lookup"])
@pytest.mark.parametrize("unpacking", [PACKED, LOW_HALF, PLAIN], ids=["packed", "low-half", "plain"])
def test_every_expert_is_chosen_with_a_weight_that_counts(problems, unpacking, result):
    rules = problems.rules(routed(problems, unpacking, result))[""]
    case = Case(dims=rules.nominal | {"tokens": 100}, dtype="float32")
    names = {"torch": torch, **make_arguments(rules, case)}
    exec(unpacking, names)
    assert names["experts"].unique().tolist() == list(range(12))
    assert 0.04 < names["weights"].min() <= names["weights"].max() <= 1
    assert make_arguments(rules, case)["ids"].equal(names["ids"])


def test_a_token_never_goes_to_one_expert_twice(problems):
    rules = problems.rules(routed(problems, PACKED, LOOP))[""]
    ids = make_arguments(rules, Case(dims=rules.nominal | {"tokens": 100}, dtype="float32"))["ids"]
    assert (ids >> 16).sort().values.diff().all()


def test_weights_too_large_to_make_do_not_hide_the_range(problems):
    rules = problems.rules(routed(problems, PLAIN, LOOP, width=2**30))[""]
    assert rules.tensors["ids"].values.limit == "experts"


def test_a_test_for_one_special_value_is_no_range(problems):
    rules = problems.rules(routed(problems, PLAIN, "(experts == 7) * weights"))[""]
    assert rules.tensors["ids"].values.limit.startswith("max(2, min(")


@pytest.mark.parametrize(
    ("solution", "verdict"), [(PACKED, "pass"), (PACKED.replace("ids >> 16", "(ids >> 16) & 7"), "fail")]
)
def test_a_kernel_that_loses_an_expert_s_high_bit_fails(problems, judge, solution, verdict):
    assert judge(routed(problems, PACKED, LOOP, solution))[0] == verdict
