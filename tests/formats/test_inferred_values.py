import pytest
import torch

from warpcheck import values
from warpcheck.model.formulas import evaluate

SIZES = "n = 64; classes = 10"


def transformed(rules, name, drawn, choices=None, **sizes):
    return evaluate(rules.tensors[name].transform, rules.known(rules.nominal | sizes, choices), drawn)


@pytest.mark.parametrize(
    ("inputs", "domain", "dtype"),
    [
        ("torch.rand(n)", values.uniform(), None),
        ("torch.randn(n) * 0.5 + 3", values.normal(3, 0.5), None),
        ("torch.rand(n) * 2 - 1", values.uniform(-1, 1), None),
        ("1 - torch.rand(n) / 4", values.interval(0.75, 1), None),
        ("torch.empty(n).uniform_(0.25, 2)", values.interval(0.25, 2), None),
        ("torch.sigmoid(torch.randn(n))", values.gate(), None),
        ("F.logsigmoid(torch.randn(n))", values.log_gate(), None),
        ("torch.randint(0, classes, (n,))", values.indices("classes"), "int64"),
        ("torch.randint(2, 7, (n,), dtype=torch.int32)", values.indices(7, low=2), "int32"),
        ("torch.randint(0, 2, (n,)).bool()", values.mask(), "bool"),
        ("(torch.rand(n) > 0.5).float()", values.mask(), "float32"),
        ("torch.randint(0, 2, (n,)).float() * 2 - 1", values.signs(), None),
    ],
)
def test_domains(infer, inputs, domain, dtype):
    tensor = infer(SIZES, inputs)[0].tensors["x"]
    assert (tensor.values, tensor.dtype, tensor.transform) == (domain, dtype, None)


@pytest.mark.parametrize(
    ("inputs", "structure"),
    [
        ("torch.triu(torch.rand(n, n), diagonal=1)", lambda x: x.triu(1)),
        ("a = torch.rand(n, n); return [(a + a.T) / 2]", lambda x: (x + x.T) / 2),
        ("(torch.rand(n, n) * torch.rand(())).softmax(dim=-1)", lambda x: x.softmax(-1)),
        ("F.normalize(torch.randn(n, n), dim=-1)", lambda x: x / x.norm(dim=-1, keepdim=True)),
        ("torch.randn(n, n).abs() + 0.125", lambda x: x.abs() + 0.125),
    ],
)
def test_structure_is_applied_to_any_drawn_values(infer, inputs, structure):
    drawn = torch.arange(-4.0, 5).view(3, 3)
    torch.testing.assert_close(transformed(infer(SIZES, inputs)[0], "x", drawn, n=3), structure(drawn))


def test_other_structure_comes_from_get_inputs_at_any_size(infer):
    inputs = "y = torch.zeros(n, classes); y.scatter_(1, torch.randint(0, classes, (n, 1)), 1.0); return [y]"
    rules, notes = infer(SIZES, inputs)
    draws = [transformed(rules, "x", torch.empty(9, 4), {"draw": i}, n=9, classes=4) for i in (0, 0, 1)]
    assert all(torch.equal(draw.sum(1), torch.ones(9)) for draw in draws)
    assert torch.equal(draws[0], draws[1]) and not torch.equal(draws[0], draws[2])
    assert "`x` has a structure of its own" in notes


def test_a_write_through_a_view_is_structure(infer):
    rules, _ = infer(SIZES, "a = torch.rand(n, n); a[0].zero_(); return [a]")
    assert not transformed(rules, "x", torch.ones(3, 3), n=3)[0].any()


def test_inputs_made_from_one_another_are_drawn_together(infer):
    inputs = "low = torch.randn(n); return [low, low + torch.rand(n), torch.randn_like(low)]"
    rules, _ = infer(SIZES, inputs, forward="low, high, other: high - low + other")
    low, high = (transformed(rules, name, torch.empty(50), n=50) for name in ("low", "high"))
    assert ((high - low >= 0) & (high - low <= 1)).all()
    assert rules.tensors["other"].transform is None


def test_get_inputs_that_reads_its_own_values(infer):
    rules, _ = infer(SIZES, "a = torch.rand(n); assert a.max().item() <= 1; return [a]")
    assert rules.tensors["x"].shape == ("n",)


def test_an_input_keeps_the_range_that_the_reference_needs(infer):
    forward = "p, scale, free: F.binary_cross_entropy(p, torch.ones_like(p)) + scale.sqrt() + free"
    rules, _ = infer(SIZES, "torch.rand(n), torch.rand(n), torch.rand(n)", forward=forward)
    domains = [tensor.values for tensor in rules.tensors.values()]
    assert domains == [values.interval(0, 1), values.positive(), values.uniform()]


def test_scalars_dtypes_and_layouts(infer):
    inputs = "torch.randn(n, 2 * n, dtype=torch.float16).T, 3.5, n + 1, None"
    rules, _ = infer(SIZES, inputs, forward="x, s, k, nothing: x[:k] * s")
    known = rules.known({"n": 4})
    assert (known["s"], evaluate(rules.inputs["k"], known), known["nothing"]) == (3.5, 5, None)
    assert (rules.dtypes, rules.layouts_of("x")) == (("float16",), ("transposed",))
