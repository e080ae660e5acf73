"""From an output that is outside its bound to a symptom: what sort of error it is, and where."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import adaptive_max_pool1d, adaptive_max_pool2d

from warpcheck.inputs.layouts import POISON
from warpcheck.model.trial import Diagnostics, Symptom
from warpcheck.model.vocabulary import Kind, Precision
from warpcheck.oracle.arithmetic import Arithmetic
from warpcheck.oracle.bound import Bound
from warpcheck.oracle.outputs import is_gradient, is_inexact
from warpcheck.oracle.pooling import pool
from warpcheck.oracle.precision import HALF_UNITS, U32
from warpcheck.oracle.sums import has_equal_terms, serial_drift

_ENOUGH_TO_COMPARE = 8
# A relative error of more roundoffs than this, over the whole output, is more likely a bug than rounding.
_MOST_CANCELLATION = 16
_PROFILE_POINTS = 128
_MAP_POINTS = 32
_LARGEST_DRAWN_RATIO = 1e30
# An error of 1% must fail at any size, so a long sum is excused only half of that.
_LARGEST_SUM_DRIFT = 0.005
# The bound already covers the error of shorter sums.
_SHORTEST_DRIFTING_SUM = 256


def poison_in(label: str, values: torch.Tensor) -> Symptom | None:
    """`values` are the elements of that output which are in doubt. A byte of ones may well be meant."""
    if not len(values) or values.dtype in (torch.bool, torch.int8, torch.uint8):
        return None
    if not bool((values.contiguous().view(torch.uint8) == POISON).view(len(values), -1).all(dim=1).any()):
        return None
    message = f"{label} holds poison: it was never written, or was computed from unwritten memory"
    return Symptom(Kind.UNINITIALIZED, message)


def diagnose(
    label: str,
    got: torch.Tensor,
    error: torch.Tensor,
    bound: Bound,
    arithmetic: Arithmetic,
    inputs: Sequence[torch.Tensor],
) -> Symptom:
    allowed = bound.of(label, got.dtype)
    wrong = error > allowed
    diagnostics = _locate(label, got, error, allowed, bound)
    values = got[wrong]
    if (poison := poison_in(label, values)) is not None:
        return replace(poison, diagnostics=diagnostics)
    if not bool(values.isfinite().all()):
        return Symptom(Kind.NON_FINITE, f"{label} has NaN or Inf where the reference has none", diagnostics)
    if is_inexact(got) and arithmetic.tolerance is None:
        truth, scale, excess = bound.truth[label].nan_to_num(0, 0, 0), bound.scale(label), error - allowed
        # A kernel may fuse several of the reference's sums into one.
        terms = max([bound.longest_sum, *(given.numel() // got.numel() for given in inputs)])
        is_uncounted = terms > arithmetic.counted_terms
        if terms > _SHORTEST_DRIFTING_SUM and (is_uncounted or has_equal_terms(inputs)):
            share = max(_LARGEST_SUM_DRIFT, 2 * serial_drift(inputs, terms))
            # If the output cancels to zero, measure the error against the terms of the sum instead.
            size = scale if bool((truth.abs() <= allowed).all()) else pool(truth.abs())
            drift = torch.minimum(scale * arithmetic.unit * terms, size * share)
            if has_equal_terms(summed := [given for given in inputs if given.numel() >= terms]):
                # A constant minus its mean cancels too, even if a bias is added afterwards.
                cancels = size * _MOST_CANCELLATION < scale
                drift = torch.maximum(drift, scale * 2 * serial_drift(summed, terms) * cancels)
            if bool((excess <= drift)[wrong].all()):
                message = f"{label} is slightly off, as a serial sum of {terms:,} terms would be"
                return Symptom(Kind.PRECISION, message, diagnostics, mild=True)
        if bool((excess <= bound.equal_rows_drift[label])[wrong].all()):
            message = f"{label} is off as it would be if equal rows were rounded alike, and then added up"
            return Symptom(Kind.PRECISION, message, diagnostics, mild=True)
        if (hint := _coarser_arithmetic(got, truth, excess, scale, wrong, arithmetic)) is not None:
            return Symptom(Kind.PRECISION, f"{label} is off by as much as {hint}", diagnostics)
    kind = Kind.GRADIENT if is_gradient(label) else Kind.MISMATCH
    return Symptom(kind, f"{label} differs from the reference", diagnostics)


def _coarser_arithmetic(
    got: torch.Tensor,
    truth: torch.Tensor,
    excess: torch.Tensor,
    scale: torch.Tensor,
    wrong: torch.Tensor,
    arithmetic: Arithmetic,
) -> str | None:
    """Names the lower precision that explains a small, widespread error, unless it is a wrong scale."""
    if arithmetic.half_unit >= HALF_UNITS[Precision.HALF]:
        return None

    def within(unit: float) -> bool:
        return bool((excess <= 4 * unit * scale)[wrong].all())

    if arithmetic.unit < U32 and within(16 * U32):
        return "float32 arithmetic would be, on float64 inputs"
    difference = (got.to(truth.dtype) - truth)[wrong]
    along = (difference * truth[wrong].conj()).sum().abs() / truth[wrong].norm().clamp(min=1e-300)
    # A few errors can look like a common factor by chance, so then the factor must also be large.
    is_large = bool(along > 2 * HALF_UNITS[Precision.HALF] * truth[wrong].norm())
    is_factor = bool(along > 0.97 * difference.norm()) and (is_large or len(difference) >= _ENOUGH_TO_COMPARE)
    if is_factor or int(wrong.sum()) * 8 < int((truth != 0).sum()):
        return None
    for precision, words in ((Precision.TF32, "TF32 or float16"), (Precision.HALF, "bfloat16")):
        unit = HALF_UNITS[precision]
        is_coarser = unit > arithmetic.half_unit
        if (
            is_coarser
            and within(unit)
            and bool(difference.norm() <= _MOST_CANCELLATION * unit * truth.norm())
        ):
            advice = f"if that is intended, pass --precision {precision}"
            return f"{words} arithmetic, or an approximation, would be; {advice}"
    return None


def _locate(
    label: str, got: torch.Tensor, error: torch.Tensor, allowed: torch.Tensor, bound: Bound
) -> Diagnostics:
    wrong = error > allowed
    ratios = (error / allowed).nan_to_num(0, torch.inf)
    first, worst = (
        tuple(map(int, np.unravel_index(int(values.flatten().argmax()), tuple(got.shape))))
        for values in (wrong.to(torch.uint8), ratios)
    )
    drawn = ratios.clamp(max=_LARGEST_DRAWN_RATIO).float()
    longest = sorted(sorted(range(got.dim()), key=lambda axis: -got.shape[axis])[:2]) if got.dim() > 1 else []
    truth, native = bound.truth[label][worst], bound.reference_error.get(label)
    # A complex element is shown by its part that is further off.
    part = torch.real
    if got.is_complex() and (got[worst] - truth).imag.abs() > (got[worst] - truth).real.abs():
        part = torch.imag
    return Diagnostics(
        output=label,
        shape=tuple(got.shape),
        axes=tuple(f"axis {axis}" for axis in range(got.dim())),
        wrong=int(wrong.sum()),
        first=first,
        worst=worst,
        got=float(part(got[worst])),
        expected=float(part(truth)),
        bound=float(allowed[worst]),
        ratio=float(ratios[worst]),
        reference_error=None if native is None else float(native[worst]),
        profiles=tuple(_profile(drawn, axis) for axis in range(got.dim())),
        map_axes=tuple(longest),
        map=_map(drawn, longest) if longest else (),
    )


def _largest_over_others(ratios: torch.Tensor, kept: list[int]) -> torch.Tensor:
    others = [axis for axis in range(ratios.dim()) if axis not in kept]
    return (ratios.amax(others) if others else ratios).cpu()[None]


def _rounded(row: torch.Tensor) -> tuple[float, ...]:
    return tuple(float(f"{value:.3g}") for value in row.tolist())


def _profile(ratios: torch.Tensor, axis: int) -> tuple[float, ...]:
    line = _largest_over_others(ratios, [axis])
    return _rounded(adaptive_max_pool1d(line, min(line.shape[1], _PROFILE_POINTS))[0])


def _map(ratios: torch.Tensor, axes: list[int]) -> tuple[tuple[float, ...], ...]:
    plane = _largest_over_others(ratios, axes)
    rows, columns = (min(size, _MAP_POINTS) for size in plane.shape[1:])
    return tuple(map(_rounded, adaptive_max_pool2d(plane, (rows, columns))[0]))
