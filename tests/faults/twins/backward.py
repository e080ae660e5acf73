"""Backward passes. The operator returns its last row too, as a scan returns its final state."""

import torch
from torch import nn
from twin_kernels import AFFINE_FAULTS, affine, affine_space, twins

import warpcheck as wc


def reference(x, scale):
    y = x * scale
    return {"y": y, "last": y[-1:] * 1}


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale, fault):
        ctx.set_materialize_grads(False)
        ctx.x, ctx.scale, ctx.fault = x.clone(), scale, fault
        y = affine(x, scale)
        return y, y[-1:].clone()

    @staticmethod
    def backward(ctx, upstream, of_last):
        fault, given = ctx.fault, upstream
        if upstream is None:
            upstream = torch.zeros_like(ctx.x)
            of_last = None if fault == "needs both outputs" else of_last
        elif fault == "assumes contiguous":
            upstream = upstream.as_strided(upstream.shape, (upstream.shape[1], 1))
        elif fault == "assumes own rows" and upstream.stride(0) == 0:
            upstream = torch.cat([upstream[:1], 0 * upstream[1:]])
        elif fault == "assumes ones":
            upstream = torch.ones_like(upstream)
        total = upstream.clone(memory_format=torch.contiguous_format)
        total[-1:] += 0 if of_last is None else of_last
        of_x = affine(total, ctx.scale, fault=fault if fault in AFFINE_FAULTS else None)
        products = ctx.x.mul_(total) if fault == "spoils saved" else ctx.x * total
        if fault == "overwrites upstream" and given is not None and given.is_contiguous():
            given.zero_()
        skips_scale = fault == "needs both inputs" and not ctx.needs_input_grad[0]
        return of_x, None if skips_scale else products.sum(0), None


def kernel(x, scale, *, fault=None):
    y, last = Scaled.apply(x, scale, fault)
    return {"y": y, "last": last.detach() if fault == "detaches last" else last}


space = affine_space(grad=True)
target = twins(reference, space)

right = target(kernel)
drops_tail = target(kernel, fault="drops tail")
rows_in_grid_y = target(kernel, fault="rows in grid y")
default_stream = target(kernel, fault="default stream")
assumes_contiguous_upstream = target(kernel, fault="assumes contiguous")
assumes_own_rows = target(kernel, fault="assumes own rows")
assumes_ones = target(kernel, fault="assumes ones")
needs_both_inputs = target(kernel, fault="needs both inputs")
needs_both_outputs = target(kernel, fault="needs both outputs")
spoils_saved_tensor = target(kernel, fault="spoils saved")
overwrites_upstream = target(kernel, fault="overwrites upstream")
detaches_an_output = target(kernel, fault="detaches last")
declared_scratch = twins(reference, space, scratch_upstream=True)(kernel, fault="overwrites upstream")
declared_no_grad = twins(reference, space, no_grad_outputs=["last"])(kernel, fault="detaches last")


class Layer(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(cols))

    def forward(self, x):
        return reference(x, self.scale)


class Right(Layer):
    def forward(self, x):
        return kernel(x, self.scale)


class Frozen(Layer):
    def forward(self, x):
        return kernel(x, self.scale.detach())


inputs = {"x": wc.tensor("rows cols", grad=True)}
layers = twins(Layer, affine_space(inputs=inputs, init={"cols": "cols"}, weight_grads=True))
right_layer = layers(Right)
freezes_its_weights = layers(Frozen)
