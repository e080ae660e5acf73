import pytest
import torch

from warpcheck.inputs.tensors import make_arguments
from warpcheck.model.case import Case

PACKED = "experts, weights = ids >> 16, (ids & 0xFFFF).to(torch.int16).view(torch.bfloat16).float()"
LOW_HALF = "experts, weights = ids & 0xFFFF, (ids >> 16).to(torch.int16).view(torch.float16).float()"
SHIFTED_UP = "experts, weights = ids >> 16, (ids << 16).view(torch.float32)"
MASKED_HIGH = "experts, weights = ids & 0xFFFF, (ids & -65536).view(torch.float32)"
FIXED_POINT = "experts, weights = ids & 0xFFFF, (ids >> 16).float() / 65536 + 0.5"
LONG = "experts, weights = ids >> 32, ids.to(torch.int32).view(torch.float32)"
LONG_TOP = "experts, weights = ids & 0xFFFFFFFF, (ids >> 48).to(torch.int16).view(torch.bfloat16).float()"
PLAIN = "experts, weights = ids.long(), torch.ones(ids.shape, device=ids.device)"
LOOP = "sum(((experts == e) * weights).sum(1, keepdim=True) * table[e, :4] for e in range(12))"
LOOKUP = "(table[:, :4][experts.long()] * weights[..., None]).sum(1)"


def source(unpacking, result):
    return f"import torch\ndef run(ids, table):\n    {unpacking}\n    return {result}\n"


def routed(problems, unpacking, result, solution=None, width=4, name="ids", **axes):
    constants = {"three": 3, "top_k": 4, "experts": 12, "width": width, "four": 4}
    fixed = {axis: {"type": "const", "value": size} for axis, size in constants.items()}
    return problems.definition(
        workloads=(),
        axes={"tokens": {"type": "var"}} | fixed | axes,
        inputs={
            name: {
                "shape": ["tokens", "top_k"],
                "dtype": "int64" if unpacking in (LONG, LONG_TOP) else "int32",
            },
            "table": {"shape": ["experts", "width"], "dtype": "float32"},
        },
        outputs={"y": {"shape": ["tokens", "four"], "dtype": "float32"}},
        reference=source(unpacking, result),
        sources={"main.py": source(solution or unpacking, result)},
    )


@pytest.mark.parametrize("result", [LOOP, LOOKUP], ids=["loop", "lookup"])
@pytest.mark.parametrize(
    "unpacking", [PACKED, LOW_HALF, SHIFTED_UP, MASKED_HIGH, FIXED_POINT, LONG, LONG_TOP, PLAIN]
)
def test_every_expert_is_chosen_with_a_weight_that_counts(problems, unpacking, result):
    rules = problems.rules(routed(problems, unpacking, result))[""]
    case = Case(dims=rules.nominal | {"tokens": 100}, dtype="float32")
    names = {"torch": torch, **make_arguments(rules, case)}
    exec(unpacking, names)
    assert names["experts"].unique().tolist() == list(range(12))
    assert 0.04 < names["weights"].min() <= names["weights"].max() <= 1
    assert make_arguments(rules, case)["ids"].equal(names["ids"])


@pytest.mark.parametrize(
    ("unpacking", "name", "differ"),
    [(PACKED, "ids", True), (PLAIN, "topk_ids", True), (PLAIN, "bins", False)],
)
def test_only_a_routers_choices_never_repeat_in_a_row(problems, unpacking, name, differ):
    rules = problems.rules(routed(problems, unpacking, LOOP, name=name))[""]
    assert bool(drawn_experts(rules, unpacking, name).sort().values.diff().all()) is differ


@pytest.mark.parametrize("width", [4, 2**30])
def test_a_page_and_a_place_in_it_take_every_value(problems, width):
    paged = "experts, weights = ids >> 4, (ids & 15).float()"
    values = problems.rules(routed(problems, paged, LOOKUP, width=width))[""].tensors["ids"].values
    assert eval(values.limit, {"experts": 12, "tokens": 100, "top_k": 4, "four": 4}) == 12 * 16


def test_a_loop_over_a_variable_axis_is_not_taken_for_one_over_a_constant(problems):
    result = "sum((experts == each) * weights for each in range(len(ids)))"
    assert problems.rules(routed(problems, PLAIN, result))[""].tensors["ids"].values.limit == "tokens"


def test_weights_too_large_to_make_do_not_hide_the_range(problems):
    rules = problems.rules(routed(problems, PLAIN, LOOP, width=2**30))[""]
    assert rules.tensors["ids"].values.limit == "experts"


def drawn_experts(rules, unpacking, name="ids", **sizes):
    case = Case(dims=rules.nominal | {"tokens": 100} | sizes, dtype="float32")
    names = {"torch": torch, "ids": make_arguments(rules, case)[name]}
    exec(unpacking, names)
    return names["experts"]


def test_one_special_value_is_no_range(problems):
    rules = problems.rules(routed(problems, PLAIN, "(experts == 7) * weights"))[""]
    assert rules.tensors["ids"].values.limit.startswith("max(2, min(")


def test_the_branches_of_an_if_are_drawn_and_so_is_its_else(problems):
    rules = problems.rules(routed(problems, PLAIN, "((experts == 0) + 2 * (experts == 1)) * weights"))[""]
    assert drawn_experts(rules, PLAIN).unique().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("experts", "count", "drawn"),
    [
        ({"type": "const", "value": 4}, "len(table)", 4),
        ({"type": "const", "value": 12}, "len(table) - 1", 11),
        ({"type": "const", "value": 12}, "24", 24),
        ({"type": "expr", "expression": "three * four"}, "len(table)", 12),
        ({"type": "var"}, "len(table)", 9),
        ({"type": "var"}, "len(table) - 1", 8),
    ],
)
@pytest.mark.parametrize("unpacking", [PACKED, PLAIN, "experts, weights = ids >> 16, (ids & 0xFFFF) / 65536"])
def test_a_router_picks_from_however_many_experts_are_counted(problems, unpacking, experts, count, drawn):
    result = f"sum((experts == e) * weights * table[e % len(table)] for e in range({count}))"
    rules = problems.rules(routed(problems, unpacking, result, name="topk_ids", experts=experts))[""]
    chosen = drawn_experts(rules, unpacking, "topk_ids", **{"experts": 9} if experts["type"] == "var" else {})
    assert chosen.unique().tolist() == list(range(drawn))
    assert chosen.sort().values.diff().all()


@pytest.mark.parametrize(
    ("solution", "verdict"), [(PACKED, "pass"), (PACKED.replace("ids >> 16", "(ids >> 16) & 7"), "fail")]
)
def test_a_kernel_that_loses_an_expert_s_high_bit_fails(problems, judge, solution, verdict):
    assert judge(routed(problems, PACKED, LOOP, solution))[0] == verdict
