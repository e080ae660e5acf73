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


library = torch.library.Library("habits", "DEF")
for name, keys in {"only": ["CUDA"], "first": ["CUDA", "CPU"], "last": ["CPU", "CUDA"]}.items():
    library.define(f"{name}(Tensor x) -> Tensor")
    for key in keys:
        library.impl(name, {"CUDA": torch.neg, "CPU": torch.zeros_like}[key], key)


def _cuda_versions(x):
    return torch.ops.habits.only(x), torch.ops.habits.first(x), torch.ops.habits.last(x)


right_operators = _target(lambda x: (-x, -x, -x), _cuda_versions, grad=False)
right_adapters = _target(Adapters, FlatAdapters, init=["rows"], weight_grads=True)
freezes_an_adapter = _target(Adapters, FrozenAdapter, init=["rows"], weight_grads=True)
right_buffer = _target(RefreshesItsBuffer, RefreshesItsBuffer)
right_in_place = _target(torch.tanh, InPlace, scratch=True)
saves_outside_its_context = _target(torch.square, SavesOutsideItsContext)
shares_gradient = _target(lambda x: 2 * x, SharesGradient)
