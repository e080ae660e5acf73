import pytest

from warpcheck.model.case import Case


def varying(rules):
    return {name for name, size in rules.dims.items() if not size.fixed}


def shapes(rules, **sizes):
    known = rules.known(rules.nominal | sizes)
    return [rules.shape(name, known) for name in rules.tensors]


def init(rules, **sizes):
    return rules.init_arguments(Case(dims=rules.nominal | sizes, dtype="float32"))


def test_a_constant_is_shared_between_the_constructor_and_the_inputs(infer):
    rules, _ = infer(
        "batch = 16; width = 16; out = 256 * 4; unused = 3",
        "torch.rand(batch, width)",
        init="i, o: self.f = nn.Linear(i, o)",
        forward="x: self.f(x)",
        arguments="width, out",
    )
    assert rules.nominal == {"batch": 16, "width": 16, "out": 1024}
    assert shapes(rules, width=5) == [(16, 5)]
    assert init(rules, width=5) == ([5, 1024], {})
    assert rules.dims["batch"].among == (16,)


@pytest.mark.parametrize(
    ("constants", "inputs", "change", "expected"),
    [
        ("h, w = 32, 48", "torch.rand(h, w)", {"w": 3}, (32, 3)),
        ("h = w = 32", "torch.rand(h, w)", {"w": 3}, (32, 3)),
        ("h = 9; h = 32", "torch.rand(h, h)", {"h": 3}, (3, 3)),
        ("n = 4; shape = (20, 30)", "torch.rand(n, *shape)", {"shape_1": 7}, (4, 20, 7)),
        ("n = 6; m = 4 * n + 1", "torch.rand(m, n // 2)", {"n": 10}, (41, 5)),
        ("a = 6; b = 5", "torch.rand(a, b).flatten()", {"a": 2, "b": 7}, (14,)),
        ("n = 64", "torch.rand(int(n * 0.5), n)", {"n": 10}, (5, 10)),
        ("", "n = 12; return [torch.rand(size=(n, 2 * n))]", {"n": 5}, (5, 10)),
        ("", "torch.rand(8, 3, 224, 224)", {"input_axis2": 9}, (8, 3, 9, 9)),
        ("config = {'rows': 8}", "torch.rand(config['rows'])", {"rows": 9}, (9,)),
        ("n: int = 8; x = torch.rand(n, n, device='cuda')", "x.cuda()", {"n": 2}, (2, 2)),
    ],
)
def test_the_ways_of_writing_a_size(infer, constants, inputs, change, expected):
    rules, _ = infer(constants, inputs)
    assert set(change) <= varying(rules)
    assert shapes(rules, **change) == [expected]


def test_huge_inputs_and_weights_are_never_allocated(infer):
    rules, _ = infer(
        "n = 2**20",
        "torch.rand(n, n)",
        init="n: self.f = nn.Linear(n, n)",
        forward="x: self.f(x)",
        arguments="n",
    )
    assert shapes(rules) == [(2**20, 2**20)]


def test_tuples_and_floats_in_the_constructor(infer):
    rules, _ = infer(
        "c = 8; k = (3, 5); bias_shape = (c, 1, 1); eps = 1e-5",
        "torch.rand(2, c, 20, 20)",
        init="c, k, shape, eps: self.f = nn.Conv2d(c, c, k); self.b = nn.Parameter(torch.rand(shape))",
        forward="x: self.f(x) + self.b",
        arguments="c, k, bias_shape, eps",
    )
    assert init(rules, c=3, k_1=2) == ([3, (3, 2), (3, 1, 1), 1e-5], {})


def test_arguments_and_keywords_as_two_items(infer):
    rules, _ = infer(
        "",
        "torch.rand([4, 4])",
        init="n: self.f = nn.Linear(4, n)",
        forward="x: self.f(x)",
        arguments="[], {'n': 7}",
    )
    assert init(rules, n=2) == ([], {"n": 2})


def test_a_constructor_argument_that_is_no_plain_data_follows_the_sizes(infer):
    rules, _ = infer(
        "n = 8", "torch.rand(3, n)", init="w: self.w = w", forward="x: x * self.w", arguments="torch.ones(n)"
    )
    assert init(rules, n=5)[0][0].shape == (5,)


@pytest.mark.parametrize(
    ("name", "forward", "reason"),
    [
        ("dim", "x.sum(self.k)", "it is an axis"),
        ("over", "x.sum(self.k)", "it is an axis"),
        ("scale", "x * self.k", "does not use it as a size"),
        ("flag", "x if self.k else -x", "does not use it as a size"),
        ("shift", "x.roll(shift)", "reads it as a global"),
    ],
)
def test_integers_that_are_no_sizes_stay_fixed_and_say_so(infer, name, forward, reason):
    rules, notes = infer(
        f"n = 9; {name} = 1",
        "torch.rand(n, n)",
        init="k: self.k = k",
        forward=f"x: {forward}",
        arguments=name,
    )
    assert varying(rules) == {"n"}
    assert f"`{name}` stays at 1" in notes and reason in notes


def test_a_count_of_steps_is_a_size_though_no_shape_shows_it(infer):
    forward = "x: sum(x for _ in range(self.k))"
    rules, _ = infer("steps = 4", "torch.rand(9)", init="k: self.k = k", forward=forward, arguments="steps")
    assert "steps" in varying(rules)


def test_a_group_count_divides_its_channels(infer):
    rules, _ = infer(
        "n = 32; c = 64; groups = 8",
        "torch.rand(n, c, 10)",
        init="g, c: self.f = nn.GroupNorm(g, c)",
        forward="x: self.f(x)",
        arguments="groups, c",
    )
    assert rules.where == ("c % groups == 0",)


def test_a_size_that_must_be_even(infer):
    assert infer("n = 64", "torch.rand(n)", forward="x: x.view(-1, 2)")[0].where == ("n % 2 == 0",)


def test_the_range_of_lengths_that_a_dense_layer_fits(infer):
    forward = "x: self.f(F.max_pool1d(x, 16))"
    rules, _ = infer(
        "n = 4; length = 160", "torch.rand(n, length)", init=": self.f = nn.Linear(10, 2)", forward=forward
    )
    assert rules.where == ("length > 159", "length < 176")


def test_two_constants_that_must_agree_vary_together(infer):
    rules, _ = infer("a = 32; b = 32", "torch.rand(a), torch.rand(b)", forward="x, y: x.dot(y)")
    assert shapes(rules, a=5) == [(5,), (5,)]


def test_an_axis_that_the_reference_insists_on_stays(infer):
    rules, notes = infer(
        "n = 32; c = 40", "torch.rand(n, c)", init=": self.f = nn.Linear(40, 2)", forward="x: self.f(x)"
    )
    assert varying(rules) == {"n"}
    assert "`c` stays at 40" in notes


def test_jitter_ties_calls_by_constant_and_not_by_value(infer):
    draw = "torch.randn(p.jitter_int(a), p.jitter_int(b), p.jitter_int(d, align=8))"
    rules, _ = infer(
        "a = 100; b = 100; d = 24", f"p = popcorn_pri; return [{draw}, {draw}]", forward="x, y: x + y"
    )
    assert shapes(rules, a=3) == [(3, 100, 24)] * 2
    assert (rules.dims["a"].min, rules.dims["a"].max) == (85, int(100 * 1.15))
    assert rules.dims["d"].among == (16, 24)


def test_jitter_that_never_draws_its_centre(infer):
    rules, _ = infer("d = 20", "torch.randn(popcorn_pri.jitter_int(d, align=8))")
    assert (rules.dims["d"].nominal, rules.dims["d"].among) == (16, (16,))


def test_a_constant_that_is_also_used_unjittered_promises_only_itself(infer):
    rules, _ = infer("n = 100", "torch.randn(popcorn_pri.jitter_int(n), n)")
    assert rules.dims["n"].among == (100,)


def test_trial_dim(infer):
    inputs = "torch.randn(popcorn_pri.trial_dim(n, 'n', mode=popcorn_pri.sample_input_mode(), align=4))"
    size = infer("n = 100", inputs)[0].dims["n"]
    assert (size.min, size.max, size.multiple_of) == (80, 120, 4)
