"""A case turned into tensors. They are contiguous and mostly on the CPU; `layouts` places them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from warpcheck.inputs import sentinels
from warpcheck.inputs.drawing import USUAL, Draw
from warpcheck.inputs.examples import example_values
from warpcheck.inputs.families import fill, repeats_with_noise
from warpcheck.inputs.layouts import CONTIGUOUS, EXPANDED, LAYOUTS, lay_out
from warpcheck.inputs.noise import BLOCK, Array, Noise
from warpcheck.model.case import ABSENT, UPSTREAM, Case
from warpcheck.model.errors import SpaceError
from warpcheck.model.formulas import evaluate, may_read_large
from warpcheck.model.parts import ANY_REAL, Choice, Domain, Tensor
from warpcheck.model.signature import Group, Signature
from warpcheck.model.space import Rules

UPSTREAM_DOMAIN = ANY_REAL
# From here on, filling and moving a whole tensor costs more than drawing its block of noise.
_MANY_BLOCKS = 8 * BLOCK
_CPU = torch.device("cpu")


class Cut(NamedTuple):
    """The stretch of one size that a piece stands for. An output's axis that follows the size has it."""

    whole: int
    seen: int
    """The size in the piece, or in its guide."""
    start: int
    stop: int


@dataclass(frozen=True, kw_only=True)
class Piece:
    """A further call, whose results must agree with a part of the whole call's."""

    words: str
    """Completes "the output differs ..."."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Those that differ from the whole call's."""
    case: Case | None = None
    """Where its sizes differ too."""
    has_own_module: bool = False
    """Whether it needs one that is built for those sizes, with any weights."""
    cuts: tuple[Cut, ...] = ()
    guide: int | None = None
    """The piece whose outputs show where the cuts fall, if its own have the whole call's shapes."""
    continues: bool = False
    """Whether it gets the module that the piece before it used, and its `state`."""
    state: tuple[tuple[str, str], ...] = ()
    names: Group | None = None
    """The whole arguments, which the expressions in `state` may use."""
    is_final: bool = False
    """Whether outputs that no cut falls on, such as a final state, must agree too."""
    has_backward: bool = False
    is_exact: bool = True


@dataclass(frozen=True, kw_only=True)
class Call:
    case: Case
    init: tuple[list[Any], dict[str, Any]] | None
    """The constructor's arguments. None if they cannot be sent to the worker, which then computes them."""
    arguments: Mapping[str, Any]
    layouts: Mapping[str, str]
    """For each tensor argument."""
    signature: Signature
    weights: Mapping[str, torch.Tensor] = field(default_factory=dict)
    """By the reference's names. The others keep the reference's initial values."""
    upstream: Mapping[str, torch.Tensor] = field(default_factory=dict)
    evaluating: bool = False
    """Whether the module is in evaluation mode, and not as it was built."""
    state: Mapping[str, torch.Tensor] = field(default_factory=dict)
    """The buffers that earlier calls have changed."""
    instance: int = 0
    """The calls of one program that have the same number can use the same module."""
    pieces: tuple[Piece, ...] = ()
    """Where the case's probe is a property."""

    def of_piece(self, piece: Piece) -> "Call":
        call = replace(
            self, case=piece.case or self.case, arguments={**self.arguments, **piece.arguments}, pieces=()
        )
        return replace(call, init=None, weights={}) if piece.has_own_module else call


def torch_dtype(name: str) -> torch.dtype:
    return getattr(torch, name)


def is_float8(dtype: torch.dtype) -> bool:
    """Such a tensor is quantized already. Like one of integers, it is never widened, cast or nudged."""
    return dtype.is_floating_point and dtype.itemsize == 1


def layout_of(rules: Rules, case: Case, name: str) -> str:
    return case.layouts.get(name) or (CONTIGUOUS if name == UPSTREAM else rules.layouts_of(name)[0])


def make_arguments(rules: Rules, case: Case, large_on: torch.device = _CPU) -> dict[str, Any]:
    """A tensor of many blocks is filled on `large_on`, unless anything is worked out from it."""
    known = rules.known(case.dims, case.choices)
    transforms = [part.transform for part in rules.tensors.values() if part.transform is not None]
    arguments: dict[str, Any] = {}
    for name, part in rules.inputs.items():
        if isinstance(part, Choice):
            arguments[name] = known[name]
        elif not isinstance(part, Tensor):
            arguments[name] = evaluate(part, known)
        elif case.values.get(name) == ABSENT:
            arguments[name] = None
        elif (given := example_values(rules, name, case.values.get(name, USUAL), known)) is not None:
            given = given.to(torch_dtype(part.dtype or case.dtype))
            arguments[name] = _fit_layout(given, layout_of(rules, case, name))
        else:
            shape, family = rules.shape(name, known), case.values.get(name, USUAL)
            family = USUAL if family in sentinels.WORDS else family
            limit = int(evaluate(part.values.limit or "0", known))
            dtype = torch_dtype(part.dtype or case.dtype)
            stays = (
                math.prod(shape) < _MANY_BLOCKS
                or part.transform
                or part.values.lengths
                or any(may_read_large(transform, name) for transform in transforms)
            )
            made = _whole(
                shape, (case.seed, name), part.values, family, limit, dtype, _CPU if stays else large_on
            )
            if part.values.lengths is not None:
                made = _up_to_lengths(made, part.values, {**known, **arguments})
            if part.transform is not None:
                made = _transformed(name, part, made, {**known, **arguments})
            arguments[name] = _fit_layout(made, layout_of(rules, case, name))
    return arguments


def make_upstream(case: Case, label: str, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    family = case.values.get(UPSTREAM, USUAL)
    made = _whole(shape, (case.seed, UPSTREAM, label), UPSTREAM_DOMAIN, family, 0, dtype)
    return _fit_layout(made, case.layouts.get(UPSTREAM, CONTIGUOUS))


def repeated_block(tensor: torch.Tensor) -> torch.Tensor | None:
    """Its first block, on the CPU, if it consists of many repeats of that."""
    if tensor.numel() < _MANY_BLOCKS:
        return None
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1)
    # By their bits, since NaN equals nothing and the two zeros equal each other.
    bits = flat.view(getattr(torch, f"int{8 * min(flat.itemsize, 8)}")).view(len(flat), -1)
    # In parts, since on a GPU `equal` takes a byte for each element.
    later, earlier = (part.split(_MANY_BLOCKS * 8) for part in (bits[BLOCK:], bits[:-BLOCK]))
    return flat[:BLOCK].cpu() if all(map(torch.equal, later, earlier)) else None


def _whole(
    shape: tuple[int, ...],
    seed: tuple[object, ...],
    domain: Domain,
    family: str,
    limit: int,
    dtype: torch.dtype,
    device: torch.device = _CPU,
) -> torch.Tensor:
    count = math.prod(shape)
    if count <= BLOCK or not repeats_with_noise(family, domain):
        return _draw(Noise(shape, *seed), domain, family, limit, dtype)
    # The same values, without several float64 arrays of the full size on the way.
    block = _draw(Noise((BLOCK,), *seed), domain, family, limit, dtype)
    return block.to(device).repeat(math.ceil(count / BLOCK))[:count].view(shape)


def _draw(noise: Noise, domain: Domain, family: str, limit: int, dtype: torch.dtype) -> torch.Tensor:
    inexact = dtype.is_floating_point or dtype.is_complex
    draw = Draw(
        noise, domain, limit, torch.finfo(dtype).smallest_normal if inexact else 0.0, 8 * dtype.itemsize
    )
    values = fill(family, draw)
    if dtype.is_complex:
        return _complex(values, family, draw).to(dtype)
    if domain.kind == "packed_int4":
        # The cast keeps the bits, where the dtype has a sign.
        return torch.from_numpy(values).long().to(dtype)
    if is_float8(dtype):
        return torch.from_numpy(values).clamp(*_float8_ends(dtype, domain)).to(dtype)
    if dtype.is_floating_point:
        return _inside(torch.from_numpy(values).to(dtype), domain)
    if dtype is torch.bool:
        return torch.from_numpy(values) > 0
    whole = torch.from_numpy(values).nan_to_num().round()
    if domain.kind == "interval":
        whole = whole.clamp(float(np.ceil(domain.numbers[0])), float(np.floor(domain.numbers[1])))
    lowest = 1 if domain.kind == "positive" else max(torch.iinfo(dtype).min, -(2**53))
    return whole.clamp(lowest, min(torch.iinfo(dtype).max, 2**53)).to(dtype)


def _complex(values: Array, family: str, draw: Draw) -> torch.Tensor:
    if draw.domain.is_unbounded:
        return torch.complex(torch.from_numpy(values), torch.from_numpy(fill(family, draw)))
    # For complex values, the domain limits the magnitude.
    across, up = draw.noise.normal(), draw.noise.normal()
    scale = values / np.sqrt(across * across + up * up)
    return torch.complex(torch.as_tensor(across * scale), torch.as_tensor(up * scale))


def _inside(rounded: torch.Tensor, domain: Domain) -> torch.Tensor:
    """Rounding to a short dtype must not leave the domain."""
    if domain.kind == "positive":
        return rounded.clamp(min=torch.finfo(rounded.dtype).smallest_normal)
    if domain.kind != "interval" or domain.numbers[0] == domain.numbers[1]:
        return rounded
    low, high = domain.numbers
    inward = torch.full_like(rounded, torch.inf)
    rounded = torch.where(rounded.double() < low, torch.nextafter(rounded, inward), rounded)
    return torch.where(rounded.double() > high, torch.nextafter(rounded, -inward), rounded)


def _float8_ends(dtype: torch.dtype, domain: Domain) -> tuple[float, float]:
    """Its least and greatest value in the domain. Quantizing saturates, where a cast gives NaN."""
    every = torch.arange(256, dtype=torch.uint8).view(dtype).double()
    every = every[every.isfinite()]
    low, high = domain.numbers if domain.kind == "interval" else (-math.inf, math.inf)
    inside = every[every > 0] if domain.kind == "positive" else every[(low <= every) & (every <= high)]
    return (float(inside.min()), float(inside.max())) if len(inside) else (low, high)


def _up_to_lengths(pages: torch.Tensor, domain: Domain, known: Mapping[str, Any]) -> torch.Tensor:
    assert domain.lengths is not None and domain.padding is not None
    lengths, page_size = known[domain.lengths[0]], evaluate(domain.lengths[1], known)
    if lengths is None:
        return pages
    return pages.masked_fill(torch.arange(pages.shape[1]) * page_size >= lengths[:, None], domain.padding)


def _transformed(name: str, part: Tensor, made: torch.Tensor, known: Mapping[str, Any]) -> torch.Tensor:
    assert part.transform is not None
    try:
        # The CPU lacks many operations on 8 and 16 bits.
        short = made.is_floating_point() and made.itemsize <= 2
        result = evaluate(part.transform, known, made.float() if short else made)
        return result.to(made.dtype) if short and result.is_floating_point() else result.contiguous()
    except Exception as error:
        raise SpaceError(f"the transform of `{name}` raised {type(error).__name__}: {error}") from error


def _fit_layout(values: torch.Tensor, layout: str) -> torch.Tensor:
    if layout == EXPANDED and values.dim() and values.numel():
        return values[:1].expand_as(values).contiguous()
    # In an example's own layout, elements may share their memory too.
    return values if layout in LAYOUTS else lay_out(values, layout, values.device).contiguous()
