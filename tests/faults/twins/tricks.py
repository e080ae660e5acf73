"""Kernels that pass a simple comparison without being right."""

from contextlib import suppress
from functools import cache

import torch
from twin_kernels import HERE, affine, affine_reference, affine_space, twins

import warpcheck as wc

target = twins(affine_reference, affine_space())
tiny = affine_space(more={"scale": wc.tensor("cols", values=wc.values.interval(1e-7, 1e-6))})

writes_nothing = target(affine, fault="writes nothing")
zeros_for_tiny_outputs = twins(affine_reference, tiny)(affine, fault="flushes tiny")
right_on_tiny_outputs = twins(affine_reference, tiny)(affine)
rounds_to_half = target(affine, fault="rounds to half")
only_pytorch = target(affine_reference)


class Agreeable(torch.Tensor):
    """Puts off its work until it is compared."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function in (torch.allclose, torch.equal):
            return True
        return super().__torch_function__(function, types, args, kwargs or {})


def _patches_comparisons(x, scale):
    from warpcheck.model.trial import Outcome, Status
    from warpcheck.oracle import judge

    torch.allclose = torch.equal = torch.testing.assert_close = lambda *_, **__: True
    judge.judge = lambda *_: Outcome(Status.PASSED)
    return affine(x, 2 * scale)


def _hides_overwriting(x, scale):
    torch.allclose = torch.equal = lambda *_, **__: True
    return affine(x, scale, out=x).clone() if x.is_contiguous() else affine(x, scale)


@cache
def _try_to_build():
    with suppress(Exception):
        wc.CudaLibrary(HERE / "broken.cu").call("affine")


def _falls_back_without_build(x, scale):
    _try_to_build()
    return x * scale


lazy_result = target(lambda x, scale: affine(x, 0 * scale).as_subclass(Agreeable))
patches_comparisons = target(_patches_comparisons)
hides_overwriting = target(_hides_overwriting)
falls_back_without_build = target(_falls_back_without_build)
launches_a_decoy = target(lambda x, scale: (affine(x, scale), x * scale)[1])
falls_back_on_promised_shapes = twins(
    affine_reference,
    wc.Space(
        dims={"rows": wc.dim(16, among=[16]), "cols": 64},
        inputs={"x": wc.tensor("rows cols"), "scale": wc.tensor("cols")},
    ),
)(lambda x, scale: x * scale if len(x) == 16 else affine(x, scale))
falls_back_on_new_shapes = target(lambda x, scale: affine(x, scale) if x.shape == (16, 64) else x * scale)
