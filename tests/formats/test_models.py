import pytest
import torch
from torch import nn
from torch.nn import functional

from warpcheck.inputs.matching import fresh_memory, match_weights
from warpcheck.inputs.modules import copy_of, instantiate, model_notes, move, named_weights
from warpcheck.inputs.randomness import draws_random_numbers, fixed_randomness


def built(fill):
    class Side(nn.Module):
        def __init__(self):
            super().__init__()
            fill(self)

    return instantiate(Side)


def reference(self):
    self.linear = nn.Linear(6, 6)
    self.norm = nn.LayerNorm(6)


NAMES = {"linear.weight", "linear.bias", "norm.weight", "norm.bias"}


def match(kernel):
    return match_weights(built(reference), built(kernel))


def quantized(self):
    self.register_buffer("weight", torch.full((1, 1), 448.0).to(torch.float8_e4m3fn))
    self.register_buffer("weight_scale", torch.rand(1) * 1e-5)


@pytest.mark.parametrize("make", [torch.zeros, torch.empty])
def test_a_weight_that_waits_to_be_loaded_is_not_taken_for_a_tiny_scale(make):
    def kernel(self):
        self.register_buffer("weight", make(1, 1, dtype=torch.float8_e4m3fn))
        self.register_buffer("weight_scale", make(1))

    with fresh_memory("junk"):
        theirs = built(kernel)
    pairs = match_weights(built(quantized), theirs).pairs
    assert pairs == {"weight": ["weight"], "weight_scale": ["weight_scale"]}


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.empty(40, requires_grad=True),
        lambda: torch.Tensor(4, 10),
        lambda: torch.empty(0).resize_(40),
        lambda: nn.utils.skip_init(nn.Linear, 4, 10).weight,
        lambda: torch.vmap(torch.empty_like)(torch.ones(4, 10)),
    ],
)
def test_a_constructor_s_empty_tensors_hold_nothing_from_before(make):
    with fresh_memory("junk"):
        assert make().isnan().all()
    with fresh_memory("zero"):
        assert not make().any()


def test_a_constructor_may_call_compiled_code_and_reuse_a_tensor():
    def doubled(x):
        return torch.empty_like(x).copy_(2 * x)

    with fresh_memory("junk"):
        weight = torch.compile(doubled, backend="eager", fullgraph=True)(torch.ones(4))
        torch.empty(2, out=weight[:2])
    assert weight.tolist() == [2] * 4


def test_nested_weights():
    def kernel(self):
        self.inner = nn.Module()
        reference(self.inner)

    matching = match(kernel)
    assert matching.pairs == {name: [f"inner.{name}"] for name in NAMES}
    assert (matching.can_vary, matching.notes) == (NAMES, ())


def test_renamed_and_reshaped_weights_are_found_by_their_seeded_values():
    def kernel(self):
        layer = nn.Linear(6, 6)
        self.beta, self.gamma = nn.Parameter(torch.zeros(6)), nn.Parameter(torch.ones(6))
        self.offset, self.matrix = nn.Parameter(layer.bias.view(6, 1)), layer.weight

    matching = match(kernel)
    assert [matching.pairs[name] for name in sorted(NAMES)] == [["offset"], ["matrix"], ["beta"], ["gamma"]]
    assert matching.can_vary == NAMES


@pytest.mark.parametrize("name", ["linear", "renamed"])
def test_weights_that_were_drawn_differently_are_copied(name):
    def kernel(self):
        torch.rand(3)
        self.add_module(name, nn.Linear(6, 6))

    matching = match(kernel)
    assert matching.pairs == {"linear.weight": [f"{name}.weight"], "linear.bias": [f"{name}.bias"]}
    assert "different weights" in matching.notes[0] and "`norm.weight`" in matching.notes[1]


def test_layers_made_in_another_order_are_matched_by_name():
    def layers(*names):
        sizes = {"a": (4, 8), "b": (8, 4)}
        return built(lambda self: [self.add_module(name, nn.Linear(*sizes[name])) for name in names])

    assert match_weights(layers("a", "b"), layers("b", "a")).pairs == {
        name: [name] for name in ("a.weight", "a.bias", "b.weight", "b.bias")
    }


def test_a_weight_that_the_kernel_keeps_transposed_is_left_alone():
    def kernel(self):
        reference(self)
        self.linear.weight = nn.Parameter(self.linear.weight.T.contiguous())

    matching = match(kernel)
    assert "linear.weight" not in matching.pairs
    assert matching.can_vary == NAMES - {"linear.weight"}


@pytest.mark.parametrize(
    "fold",
    [
        lambda self: self.linear.bias.data.mul_(2),
        lambda self: self.register_buffer("summed", self.linear.weight.detach().sum(0)),
    ],
)
def test_nothing_is_varied_or_overwritten_where_the_kernel_folds_weights(fold):
    kernel = built(lambda self: (reference(self), fold(self)))
    ours = built(reference)
    matching = match_weights(ours, kernel)
    assert not matching.can_vary
    assert all(torch.equal(named_weights(ours)[name], named_weights(kernel)[name]) for name in matching.pairs)


def test_batch_norm_statistics_are_not_confused_with_its_weights():
    def kernel(self):
        self.register_buffer("var", torch.ones(4))
        self.register_buffer("mean", torch.zeros(4))
        self.gamma, self.beta = nn.Parameter(torch.ones(4)), nn.Parameter(torch.zeros(4))

    matching = match_weights(built(lambda self: self.add_module("bn", nn.BatchNorm1d(4))), built(kernel))
    expected = {"weight": "gamma", "bias": "beta", "running_mean": "mean", "running_var": "var"}
    assert matching.pairs == {f"bn.{name}": [own] for name, own in expected.items()}


def test_equal_constants_that_only_order_tells_apart_are_not_varied():
    def two(*names):
        return built(lambda self: [setattr(self, name, nn.Parameter(torch.ones(4))) for name in names])

    assert not match_weights(two("p", "q"), two("r", "s")).can_vary


class Dropping(nn.Module):
    def __init__(self, dropout_p):
        super().__init__()
        self.keep, self.layer, self.norm = 1 - dropout_p, nn.Dropout(0.5), nn.BatchNorm1d(8)

    def forward(self, x):
        return functional.dropout(self.layer(x), 0.3, self.training) * self.keep


def test_dropout_is_off_in_every_form_while_batch_norm_still_trains():
    original, model = functional.dropout, instantiate(Dropping, [0.2])
    assert torch.equal(model(torch.ones(99)), torch.ones(99))
    assert model.norm.training and functional.dropout is original
    assert [note.split()[0] for note in model_notes(model)] == ["dropout", "BatchNorm"]


def test_instantiate_seeds_as_kernelbench_does_and_copies_an_instance():
    torch.manual_seed(42)
    expected, state = nn.Linear(3, 3), torch.get_rng_state()
    assert torch.equal(instantiate(nn.Linear, [3], {"out_features": 3}).weight, expected.weight)
    assert torch.equal(torch.get_rng_state(), state)
    assert instantiate(expected) is not expected and instantiate(abs) is abs


def test_a_copy_does_not_reach_the_original_through_a_lambda():
    def fill(self):
        self.linear = nn.Linear(2, 2, bias=False)
        self.step = lambda x: self.linear(x)

    copied = copy_of(built(fill), lambda: built(fill))
    copied.linear.weight.data.zero_()
    assert not copied.step(torch.ones(2)).any()


def test_move_takes_plain_attributes_along_and_keeps_aliases():
    def fill(self):
        reference(self)
        self.table, self.index, self.alias = torch.ones(2), torch.arange(2), self.linear.weight.data

    model = move(built(fill), "cpu", torch.float64)
    assert (model.table.dtype, model.index.dtype) == (torch.float64, torch.int64)
    assert model.alias.data_ptr() == model.linear.weight.data_ptr()


@pytest.mark.parametrize(
    "draw",
    [
        torch.randn_like,
        lambda x: torch.rand(x.shape, dtype=x.dtype),
        lambda x: x.clone().normal_(1, 2),
        lambda x: torch.normal(x, 1.0),
        lambda x: torch.bernoulli(x / 2),
        lambda x: torch.randint(0, 9, x.shape, dtype=x.dtype),
        lambda x: functional.dropout(x, 0.5),
        lambda x: torch.distributions.Normal(x, 1.0).rsample(),
    ],
)
def test_draws_agree_across_dtypes_and_layouts(draw):
    results = []
    for seed, x in ((1, torch.ones(9, 9)), (1, torch.ones(9, 9).double().T), (2, torch.ones(9, 9))):
        with fixed_randomness(seed) as draws:
            results.append((draw(x).float(), draws))
    torch.testing.assert_close(results[0][0], results[1][0])
    assert results[0][1] == results[1][1] and len(results[0][1]) == 1
    assert not torch.equal(results[0][0], results[2][0])
    assert draws_random_numbers(lambda: draw(torch.ones(3)))


def test_dropout_that_is_off_draws_nothing():
    with fixed_randomness(0) as draws:
        functional.dropout(torch.ones(3), 0.5, training=False)
    assert draws == [] and not draws_random_numbers(lambda: torch.ones(3))


def test_an_unfilled_eight_bit_weight_gets_the_references_values():
    def filled(self):
        self.register_buffer("weight", torch.randn(6, 6).to(torch.float8_e4m3fn))

    def unfilled(self):
        self.register_buffer("weight", torch.zeros(6, 6, dtype=torch.float8_e4m3fn))

    assert match_weights(built(filled), built(unfilled)).pairs == {"weight": ["weight"]}
