import torch
from hypothesis import find, given, settings

import warpcheck as wc
from warpcheck import strategies

SPACE = wc.Space(
    dims={"rows": 64, "width": wc.dim(64, multiple_of=8, max=128)},
    inputs={
        "x": wc.tensor("rows width", layouts=["contiguous", "transposed"]),
        "gate": wc.tensor("width", values=wc.values.gate(), optional=True),
        "count": "rows",
    },
    dtypes=[torch.float32, torch.bfloat16],
)
PATIENT = settings(max_examples=2000)
DRAW = """
    import warpcheck as wc
    from warpcheck.model.case import Case
    from warpcheck.model.space import Rules
    from warpcheck.inputs.menu import menu_of
    from warpcheck.inputs.strategies import cases_around, draw_cases

    rules = Rules(wc.Space(dims={"m": 9, "n": 9}, inputs={"x": wc.tensor("m n", grad=True)}))
    strategy = cases_around(rules, Case(dims={"m": 3, "n": 5}, dtype="float32"), menu_of(rules))

    def keys(seed):
        return [case.key for case in draw_cases(strategy, 60, seed)]

    before = keys(7)
    import constants
    assert keys(7) == before != keys(8)
    assert len(set(before)) == 60
"""


@given(strategies.inputs(SPACE))
def test_inputs_keep_the_promises_of_their_space(drawn):
    x, gate, count = drawn.values()
    assert x.shape[1] % 8 == 0 and x.shape[1] <= 128 and count == x.shape[0]
    assert x.dtype in (torch.float32, torch.bfloat16)
    assert x.is_contiguous() or x.T.is_contiguous()
    assert gate is None or bool(((gate >= 0) & (gate <= 1)).all())


@given(strategies.sizes(min=5, max=40), strategies.tensors((2, 3), dtype=torch.float16))
def test_sizes_and_tensors_keep_their_limits(size, tensor):
    assert 5 <= size <= 40
    assert (tensor.shape, tensor.dtype) == ((2, 3), torch.float16)


def test_sizes_land_beside_large_tile_edges():
    assert (
        find(strategies.sizes(), lambda size: size > 1000 and size % 1024 == 1, settings=PATIENT) % 1024 == 1
    )


def test_tensors_come_in_other_layouts():
    assert not find(strategies.tensors((2, 3)), lambda x: not x.is_contiguous()).is_contiguous()


def test_a_seed_repeats_its_cases_whatever_is_imported(write, command):
    write("constants.py", f"NUMBERS = {list(range(-50, 5000, 7))}")
    write("draw.py", DRAW)
    ran = command("draw", PYTHONPATH=".", CI="true")
    assert ran.returncode == 0, ran.stderr
