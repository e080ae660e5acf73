"""Ways in which people write operators. These are plain PyTorch, since each habit lies around the launch."""

import torch
from torch import nn

import warpcheck as wc


def _target(reference, kernel, *, grad=True, scratch=False, **more):
    x = wc.tensor("rows 4", grad=grad, scratch=scratch)
    space = wc.Space(dims={"rows": wc.dim(3, max=8)}, inputs={"x": x}, **more)
    return wc.Target(reference=reference, kernel=kernel, space=space)


class Adapters(nn.Module):
    """Frozen and quantized weights, and as many trained ones as a size says."""

    SHAPE = (1, 4)

    def __init__(self, rows):
        super().__init__()
        self.base = nn.Parameter(torch.randn(4), requires_grad=False)
        self.codes = nn.Parameter(torch.randint(9, (4,), dtype=torch.int8), requires_grad=False)
        self.adapters = nn.ParameterList(torch.randn(self.SHAPE) for _ in range(min(rows, 4)))
        self.register_buffer("table", torch.arange(4.0))

    def forward(self, x):
        return x * (self.base * self.codes + sum(self.adapters)) + self.table


class FlatAdapters(Adapters):
    SHAPE = (4,)

    def _load_from_state_dict(self, checkpoint, prefix, *more):
        self.width = len(checkpoint[f"{prefix}table"])
        super()._load_from_state_dict(checkpoint, prefix, *more)


class FrozenAdapter(Adapters):
    def __init__(self, rows):
        super().__init__(rows)
        self.adapters[:1].requires_grad_(False)


class RefreshesItsBuffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("gain", torch.zeros(()))

    def forward(self, x):
        return x * self.gain.fill_(2)


class InPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        ctx.save_for_backward(x.tanh_())
        return x

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, upstream):
        return upstream * (1 - ctx.saved_tensors[0] ** 2)


kept = {}


class SavesOutsideItsContext(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        kept["x"] = x.clone()
        return x * x

    @staticmethod
    def backward(ctx, upstream):
        return 2 * kept["x"] * upstream


class SharesGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, upstream):
        key = (upstream.shape, upstream.dtype)
        return torch.mul(upstream, 2, out=kept.setdefault(key, upstream.new_empty(upstream.shape)))


def _steps(x):
    x.data.add_(x.flip(0), alpha=0.5)


def _adds_residual(x):
    return x.add_(1) * 2


class RunningPeak(nn.Module):
    peak = 0

    def forward(self, x):
        self.peak = max(self.peak, x.abs().sum().item())
        return x * self.peak


class WithPenalty(Adapters):
    def forward(self, x):
        return super().forward(x), self.adapters[0].square().sum()


class WrongInPlace(InPlace):
    @staticmethod
    def backward(ctx, upstream):
        return upstream


def _quantized(x):
    return (x / 3).to(torch.float8_e5m2)


right_adapters = _target(Adapters, FlatAdapters, init=["rows"], weight_grads=True)
freezes_an_adapter = _target(Adapters, FrozenAdapter, init=["rows"], weight_grads=True)
right_buffer = _target(RefreshesItsBuffer, RefreshesItsBuffer)
right_in_place = _target(torch.tanh, InPlace, scratch=True)
saves_outside_its_context = _target(torch.square, SavesOutsideItsContext)
shares_gradient = _target(lambda x: 2 * x, SharesGradient)
right_step = _target(_steps, lambda x: (x.add_(x.flip(0) / 2), None)[1], grad=False)
right_running_peak = _target(RunningPeak, RunningPeak, grad=False)
right_penalty = _target(WithPenalty, WithPenalty, init=["rows"], weight_grads=True)
right_float8 = _target(_quantized, lambda x: (x * (1 / 3)).to(torch.float8_e5m2), grad=False)
right_fixed_size = wc.Target(
    reference=lambda x: x.sum(1),
    kernel=lambda x: x[:, :4].mean(1) * 4,
    space=wc.Space(dims={"rows": 3, "n": wc.dim(4, fixed=True)}, inputs={"x": wc.tensor("rows n")}),
)
forgets_residual = _target(_adds_residual, lambda x: (x + 1) * 2, grad=False)
wrong_gradient_in_place = _target(lambda x: x.tanh_(), WrongInPlace)
wrong_float8 = _target(_quantized, lambda x: _quantized(x * 1.1), grad=False)
