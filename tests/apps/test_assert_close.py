import copy
import dataclasses
import random
import threading
import unittest
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional

import warpcheck as wc

pytestmark = pytest.mark.filterwarnings("error")
WEIGHT = torch.randn(40, 24, generator=torch.Generator().manual_seed(1)).bfloat16()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def norm(x, weight, eps=1e-6):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


def fused_norm(x, weight, eps=1e-6):
    return norm(x.float(), weight.float(), eps).to(x.dtype)


def failure(*args, check=wc.assert_close, **kwargs):
    with pytest.raises(AssertionError) as raised:
        check(*args, **kwargs)
    return str(raised.value)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_right_result_passes_and_one_wrong_element_is_located(dtype):
    x, weight = torch.randn(96, 8, dtype=dtype).T, torch.randn(192, dtype=dtype)[::2]
    out = fused_norm(x, weight, eps=0.5)
    wc.assert_close(out, norm, x, weight=weight, eps=0.5)
    out[3, 70] += 1
    message = failure(out, norm, x, weight=weight, eps=0.5)
    assert message.startswith("out differs from the reference\n")
    assert "1 of 768 elements" in message and "out[3, 70] = " in message and "times the bound" in message


def test_a_bias_and_an_inexact_copy_fail():
    x = torch.randn(64, 256).bfloat16()
    assert "too large as a whole" in failure((x.float() * 3.06).bfloat16(), torch.mul, x, 3)
    x = x.float()
    wc.assert_close(x.flip(0), torch.flip, x, [0])
    failure(x.flip(0) * (1 + 2**-22), torch.flip, x, [0])


def test_precision_is_an_option_and_keywords_are_the_references():
    a, b = torch.randn(32, 64), torch.randn(64, 32)
    rounded = a.half().float() @ b.half().float()
    assert 'assert_close.using(precision="tf32")' in failure(rounded, torch.mm, a, b)
    wc.assert_close.using(precision="tf32")(rounded, torch.mm, a, b)

    def keywords(x, actual, reference, precision):
        return x * actual * reference * precision

    wc.assert_close(a * 24, keywords, a, actual=2, reference=3, precision=4)
    with torch.autocast("cpu"):
        wc.assert_close((a @ b).float(), lambda a, b: (a @ b).float(), a, b)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: wc.assert_close(x, x), TypeError, "Unlike torch.testing.assert_close"),
        (lambda x: wc.assert_close((x, x), (x, x), rtol=1), TypeError, "not a tuple"),
        (lambda x: wc.assert_close(x, nn.ReLU, x), TypeError, "pass an instance"),
        (lambda x: wc.assert_close(x, torch.exp, x, atol=1), TypeError, "no tolerance to give"),
        (lambda x: wc.assert_close(x, nn.ReLU(), x, precision="tf32"), TypeError, r"using\(precision"),
        (lambda x: wc.assert_close.using(precision="fp8"), ValueError, "one of float32, tf32, half"),
        (lambda x: wc.assert_close(None, lambda x: None, x), wc.WarpcheckError, "returns no tensor"),
        (lambda x: wc.assert_close(x, nn.Dropout(), x), wc.WarpcheckError, "draws random numbers"),
        (lambda x: wc.assert_close(x, lambda x: x @ x[:1], x), RuntimeError, "size mismatch|inconsistent"),
        (lambda x: wc.assert_close.using(backward=x)(x, abs, x), ValueError, "no argument requires"),
        (lambda x: wc.assert_close.using(backward=x[:2])(x, abs, x), ValueError, r"shape \(2,\) for out"),
    ],
)
def test_misuse_is_no_assertion_and_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call(torch.randn(32))


@dataclasses.dataclass(frozen=True, slots=True)
class State:
    values: torch.Tensor
    more: dict
    absent: None = None


def test_arguments_and_results_may_be_nested():
    def step(state, pair):
        return State(state.values * pair[0], {"total": [state.more["b"].sum() + pair[1], 3]}), None

    given = State(torch.randn(9), {"b": torch.randn(9)}), (torch.randn(9), 2.0)
    wc.assert_close(step(*given), step, *given)
    out, _ = step(*given)
    assert "the reference returns out[0]['values'], " in failure((out.values, None), step, *given)
    out.more["total"][0] += 0.01
    assert failure((out, None), step, *given).startswith("out[0]['more']['total'][0] ")
    assert failure(out.values[:4], abs, out.values) == "out has shape (4,); the reference's has (9,)"
    assert failure("text", abs, out.values) == "out is a str, not a tensor"


def test_a_reference_may_leave_its_result_upcast():
    x, weight = torch.randn(8, 64).bfloat16(), torch.randn(64).bfloat16()
    out = fused_norm(x, weight)

    def upcasting(x, weight):
        return norm(x.float(), weight.float())

    wc.assert_close(out, upcasting, x, weight)
    failure(out * 1.1, upcasting, x, weight)
    assert "as the kernel got them" in failure(out, norm, x.float(), weight.float())
    assert "out is torch.float32; the reference's is torch.bfloat16" in failure(out.float(), norm, x, weight)
    assert "out is torch.float16" in failure(out.half(), upcasting, x, weight)


def test_fp8_arguments_do_not_widen_the_bound_to_their_own_roundoff():
    a, b = (torch.randn(32, 32).to(torch.float8_e4m3fn) for _ in "ab")

    def product(a, b, scale):
        return a.float() @ b.float().T * scale

    scale = torch.tensor(0.3)
    wc.assert_close(product(a, b, scale).bfloat16(), product, a, b, scale)
    failure(product(a, b, scale * 1.02), product, a, b, scale)


class Holder:
    def __init__(self):
        self.lock, self.layer = threading.Lock(), nn.Linear(40, 24, bias=False, dtype=torch.bfloat16)
        self.layer.weight.data = WEIGHT.T.clone()

    def reference(self, x):
        return self.layer(x)


def references():
    holder, weight = Holder(), WEIGHT.clone()
    return {
        "module": holder.layer,
        "method": holder.reference,
        "captured module": lambda x: holder.layer(x),
        "closure": lambda x: x @ weight,
        "default": lambda x, weight=weight: x @ weight,
        "global": lambda x: x @ WEIGHT,
        "partial": partial(torch.matmul, other=weight),
    }


@pytest.mark.parametrize("sort", references())
def test_tensors_that_the_reference_holds_are_widened_too(sort):
    x = torch.randn(8, 40).bfloat16()
    out = (x.float() @ WEIGHT.float()).bfloat16()
    wc.assert_close(out, references()[sort], x)
    assert "float64" not in failure(out.roll(1), references()[sort], x)


class TestAMethodOfATestCase(unittest.TestCase):
    def test_it_is_copied_without_the_test_runner(self):
        self.layer = nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)).bfloat16()
        x = torch.randn(4, 8).bfloat16()
        wc.assert_close(self.layer(x), lambda x: self.layer(x), x)
        assert "float64" not in failure(-self.layer(x), lambda x: self.layer(x), x)


def test_a_tensor_that_is_held_and_never_read_loosens_nothing():
    x, held = torch.randn(64), SimpleNamespace(scale=torch.rand(64), unused=WEIGHT)
    failure(x * held.scale * 1.001, lambda x: x * held.scale, x)


def test_nothing_of_the_users_changes():
    module = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))
    x, log = torch.randn(32, 8, requires_grad=True), []
    before, values, out = copy.deepcopy(module), x.detach().clone(), copy.deepcopy(module)(2 * x)

    def meddling(module, x, log):
        log.append((random.random(), nn.Linear(2, 2)))
        x.data.mul_(2)
        (out := module(x)).sum().backward()
        return out

    def settings():
        backends = torch.backends
        switches = backends.cudnn.allow_tf32, backends.mkldnn.enabled, torch.get_float32_matmul_precision()
        return switches, torch.get_default_dtype(), random.getstate(), torch.get_rng_state().tolist()

    torch.set_float32_matmul_precision("high")
    try:
        was = settings()
        wc.assert_close(out, meddling, module, x, log)
        failure(out + 1, meddling, module, x, log)
        assert settings() == was
    finally:
        torch.set_float32_matmul_precision("highest")
    torch.testing.assert_close((module.state_dict(), x), (before.state_dict(), values), rtol=0, atol=0)
    assert log == [] and all(each.grad is None for each in (x, *module.parameters()))


def test_it_works_in_inference_mode():
    with torch.inference_mode():
        x, module = torch.randn(4, 8), nn.Linear(8, 8)
        wc.assert_close(module(x), module, x)
        failure(module(x) * 1.01, module, x)


def test_gradients_by_the_option_and_by_a_reference_that_takes_them():
    x, weight = (torch.randn(shape).bfloat16().requires_grad_() for shape in [(8, 64), 64])
    upstream = torch.randn(8, 64).bfloat16()
    both_ways = wc.assert_close.using(backward=upstream)
    both_ways(fused_norm(x, weight), norm, x, weight)
    out = fused_norm(x, weight.detach())
    with torch.no_grad():
        failure(out, norm, x, weight, check=both_ways)
    assert x.grad is None
    message = failure(fused_norm(x, weight.detach()), norm, x, weight, check=both_ways)
    assert message.startswith("grad(weight) differs")

    def gradients(x, weight, upstream):
        norm(x, weight).backward(upstream)
        return x.grad, weight.grad

    fused_norm(x, weight).backward(upstream)
    wc.assert_close((x.grad, weight.grad), gradients, x, weight, upstream)
    assert failure((x.grad, -weight.grad), gradients, x, weight, upstream).startswith("out[1] differs")


def test_a_reference_that_does_not_run_in_float64():
    def only(x, *dtypes):
        assert x.dtype in dtypes, "not this dtype"
        return functional.silu(x)

    x = torch.randn(64).bfloat16()
    out = functional.silu(x)
    wc.assert_close(out, lambda x: only(x, torch.bfloat16, torch.float32), x)
    assert "float32 stands in" in failure(out + 1, lambda x: only(x, torch.bfloat16, torch.float32), x)
    with pytest.raises(
        wc.WarpcheckError, match="neither in float64 nor in float32: AssertionError: not this"
    ):
        wc.assert_close(out, lambda x: only(x, torch.bfloat16), x)
    wc.assert_close(x.float().view(torch.int32) >> 31, lambda x: x.view(torch.int32) >> 31, x.float())


def test_a_value_whose_square_overflows_hides_no_fault_elsewhere():
    x = torch.linspace(0, 1, 512, dtype=torch.float64).view(8, 64)
    x[0, 0] = 400
    got = x.exp()
    got[5, 5] *= 1.5
    with pytest.raises(AssertionError, match="1 of 512 elements"):
        wc.assert_close(got, torch.exp, x)


def test_advice_never_names_the_precision_in_force():
    x = torch.linspace(1, 2, 4096)
    got = x.sqrt() * (1 + 0.007 * (-1) ** torch.arange(4096))
    with pytest.raises(AssertionError, match='precision="half"'):
        wc.assert_close.using(precision="tf32")(got, torch.sqrt, x)


def test_a_comparison_that_proves_nothing_says_so():
    x = torch.randn(64).bfloat16()
    with pytest.warns(UserWarning, match="proves little") as warned:
        wc.assert_close(x, lambda x: x * 1.001, x)
    assert warned[0].filename == __file__
    large = torch.tensor([300, 2, 3, 4]).half()
    assert "too large to tell" in failure(large * torch.inf, lambda x: x * x / 300, large)


def test_pytests_traceback_ends_at_the_users_line():
    with pytest.raises(AssertionError) as raised:
        wc.assert_close(torch.zeros(4), torch.exp, torch.ones(4))
    assert raised.traceback.filter(raised)[-1].name == "test_pytests_traceback_ends_at_the_users_line"


def test_the_documented_example():
    page = (Path(__file__).parents[2] / "docs" / "existing-tests.md").read_text()
    exec(page.partition("```python\n")[2].partition("```")[0], names := {})
    names["test_forward"]()
    names["test_forward_and_backward"]()
