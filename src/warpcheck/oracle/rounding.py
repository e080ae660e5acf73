"""Nudges a reference's intermediate results, on the way forward and back.

Nudged inputs miss a cancellation that holds for every input. The gradient of a softmax over one element
is exactly zero whatever that element is, yet a right kernel leaves a rounding error there.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import multi_head_attention_forward, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from warpcheck.oracle.masked_rows import excused_scores
from warpcheck.oracle.nudge import Nudge, Thorough, rms
from warpcheck.oracle.outputs import finite, is_inexact
from warpcheck.oracle.precision import U32
from warpcheck.oracle.sums import terms_added
from warpcheck.oracle.trace import OperatorMode, leaves_ties_open, tensors_in

# An intermediate result is nudged less than an input, whose nudge stands for a whole chain of roundings.
_SHARE = 0.25
# In a long loop, nudging every step would cost seconds and show nothing new.
_MOST_ARITHMETIC = 2000
# A nudge can lift a log gate of zero this far.
_NEARLY_ZERO = 0.5
# An integer result of these is exact and may be used as an index, so it is not nudged.
_ARITHMETIC = frozenset({"add", "sub", "rsub", "mul", "div", "addcmul", "addcdiv", "lerp", "sum", "cumsum"})
_DOTS = frozenset({"mm", "bmm", "addmm", "baddbmm", "mv", "dot", "convolution", "_softmax", "_safe_softmax"})
_FUNCTIONS = frozenset({
    "mean", "var", "std", "var_mean", "std_mean", "linalg_vector_norm", "exp", "exp2", "pow", "sqrt", "rsqrt",
    "reciprocal", "_fft_r2c", "_fft_c2r", "_fft_c2c",
})  # fmt: skip
# Fast-math versions of these, and their usual spellings with exp, err by a few units in the last place
# of 1, however small the result is.
_ABSOLUTE_ERROR = frozenset({
    "sin", "cos", "tan", "tanh", "sigmoid", "erf", "log", "log2", "log10", "log1p", "expm1", "softplus",
    "elu", "celu", "log_sigmoid_forward", "asinh", "sinh", "atanh", "logsumexp", "_log_softmax",
    "logcumsumexp", "binary_cross_entropy", "binary_cross_entropy_with_logits",
})  # fmt: skip
# These are their first argument times such a function.
_TIMES_ERROR = frozenset({
    "gelu", "mish", "silu", "hardswish", "gelu_backward", "mish_backward", "silu_backward", "elu_backward",
})  # fmt: skip
# These cancel inside, so they are run as their parts.
_TAKEN_APART = frozenset({
    "native_layer_norm", "native_layer_norm_backward", "native_group_norm", "native_group_norm_backward",
    "native_batch_norm", "native_batch_norm_backward",
})  # fmt: skip
# So does any operation that makes integers, booleans or 8-bit floats of floats.
_JUMPS = (
    "floor", "ceil", "round", "trunc", "sign", "sgn", "remainder", "fmod", "frac", "heaviside", "threshold",
    "hard", "leaky_relu_backward", "_prelu_kernel_backward", "elu_backward", "histc", "grid_sampler",
)  # fmt: skip
_WITH_TANH = ("tanh", "gelu", "mish")
# With fast math, tanh is one instruction, and far coarser than the other intrinsics.
_TANH_ROUNDINGS = 128
_COMMON_ROUNDINGS = 6
_SCORE_ROUNDINGS, _LARGEST_EXPONENT = 4, 120
_SOFTMAXES = frozenset({"_softmax", "_safe_softmax", "_log_softmax"})
_FLUSHED = frozenset({"exp", "exp2", "_softmax", "_safe_softmax"})


def _is_smooth(result: torch.Tensor) -> bool:
    return is_inexact(result) and result.itemsize > 1


def _has_fractions(value: Any) -> bool:
    return is_inexact(value) and not value.is_complex() and bool(value.frac().any())


class UnfusedAttention(TorchFunctionMode):
    """A fused attention would keep its scores from being nudged, and a reference may ask for one."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func not in (scaled_dot_product_attention, multi_head_attention_forward):
            return func(*args, **(kwargs or {}))
        with sdpa_kernel(SDPBackend.MATH):
            return func(*args, **(kwargs or {}))


class Rounding(OperatorMode):
    """One run under a thorough nudge, and what it showed of the reference."""

    def __init__(self, nudge: Nudge) -> None:
        super().__init__()
        assert nudge.thorough is not None
        self.nudge, self._about = nudge, nudge.thorough
        self.longest_sum = 1
        self.may_jump = False
        self.underflows = False
        """Whether an exponential was subnormal, and a fast one would have given zero."""
        self._smallest = torch.finfo(
            torch.float32 if self._about.unit >= U32 else torch.float64
        ).smallest_normal
        self._growth = 1.0
        self._subtractions = 0
        self._updates: defaultdict[torch.Size, deque[float]] = defaultdict(
            partial(deque, maxlen=self._about.chunk)
        )
        self._undone = 0.0
        """How many times as large as a state a chunk's updates to it have been."""
        self._arithmetic_left = _MOST_ARITHMETIC
        self._shares: tuple[torch.Tensor, torch.Tensor] | None = None
        """The latest softmax's result and the size of its error, until a product has used it."""
        # The backward pass of a matrix product makes two.
        self._last_products: deque[tuple[torch.Tensor, ...]] = deque(maxlen=2)

    def operate(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not any(map(is_inexact, args)):
            return func(*args, **kwargs)
        self._subtractions += name == "sub"
        self._arithmetic_left -= name in ("add", "mul")
        if self._arithmetic_left < 0 and name in ("add", "mul"):
            return func(*args, **kwargs)
        # An in-place operation would overwrite it.
        first = args[0].clone() if name in _TIMES_ERROR else None
        if name in _SOFTMAXES and args[0].numel():
            first = excused_scores(args[0], args[1])
        is_ratio = name == "div" and not kwargs.get("rounding_mode") and _has_fractions(args[0])
        of_shares = self._error_of_shares(func, args) if name in ("mul", "mm", "bmm") else None
        result = self._run(func, name, args, kwargs)
        if of_shares is not None:
            result.addcmul_(of_shares, self.nudge.noise(result))
        parts = tensors_in(result)
        if name == "convolution_backward" and args[-1][1] and result[1].numel():
            # Through an FFT, a filter's gradient picks up error from values that never meet in a window.
            places = args[0].numel() / args[0].shape[1]
            result[1].add_(self.nudge.noise(result[1]) * (_SHARE * places**0.5 * rms(args[0]) * rms(args[1])))
        if parts and parts[0].numel():
            self.underflows = self.underflows or (
                name in _FLUSHED and bool(self._is_subnormal(parts[0]).any())
            )
            self._smear(name, args, parts[0])
            self.longest_sum = max(self.longest_sum, terms_added(name, args, parts[0]))
            self.may_jump |= name.startswith(_JUMPS) or not all(map(_is_smooth, parts))
            for part in filter(_is_smooth, parts[:1] if name == "log_sigmoid_forward" else parts):
                self._move(name, part, first, is_ratio)
        return result

    def _is_subnormal(self, result: torch.Tensor) -> torch.Tensor:
        return (result != 0) & (result.abs() < self._smallest)

    def _run(self, func: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: Any) -> Any:
        if name == "exp" and self._about.log_space and not args[0].is_complex() and args[0].numel():
            logs = args[0]
            if bool((logs <= _NEARLY_ZERO).all()):
                self._growth = max(self._growth, self.nudge.growth_in_log_space(logs))
                gates = func(*args, **kwargs)
                # Their gradient is a difference of terms that the decay has not touched.
                return gates.add_((1 + (self._growth - 1) * gates) * self.nudge.noise(gates))
        if leaves_ties_open(name, kwargs) and self.nudge.size and is_inexact(args[0]):
            # What has underflowed is tied, and no relative nudge parts it.
            args = (args[0] + self.nudge.noise(args[0]) * (self._smallest / abs(self.nudge.size)), *args[1:])
        if name not in _TAKEN_APART or func not in decomposition_table:
            return func(*args, **kwargs)
        with self:
            parts = decomposition_table[func](*args, **kwargs)  # type: ignore[index]
        return tuple(part if part is None else part.contiguous() for part in parts)

    def _smear(self, name: str, args: tuple[Any, ...], result: torch.Tensor) -> None:
        """Errors that scale with the operands, however small the resulting element is."""
        noise = self.nudge.noise
        if name == "_softmax_backward_data":
            # Flash attention takes each row's mean of the upstream gradient from its own rounded output.
            upstream, shares, axis = args[:3]
            size = finite((shares * self._uncancelled_squares(upstream)).sum(axis, keepdim=True).sqrt())
            result.addcmul_(shares, size * noise(size), value=_SHARE)
            result.add_(noise(result), alpha=_SHARE * self._about.smallest_operand)
        elif name == "add" and self._about.chunk and self._subtractions and is_inexact(args[1]):
            # A delta rule's steps undo each other, but not the 16-bit rounding of each one's term in a chunk.
            updates = self._updates[result.shape]
            updates.append(float(rms(args[1])))
            share = math.hypot(*updates) / (float(rms(result)) or math.inf)
            self._undone = max(self._undone, min(share, 2 * math.sqrt(len(updates))))
        elif name in ("mm", "bmm") and not result.is_complex():
            self._last_products.append((result, *args[:2]))
        elif name == "convolution" or (name == "convolution_backward" and args[-1][0]):
            # Winograd and FFT convolutions pick up error even from filter taps that only multiply padding.
            weight = args[1 if name == "convolution" else 2]
            taps = weight.numel() / result.shape[1]
            result.add_(noise(result) * (_SHARE * taps**0.5 * rms(args[0]) * rms(weight)))

    def _error_of_shares(self, func: Any, args: tuple[Any, ...]) -> torch.Tensor | None:
        """Each thread may round its own copy of a score, so a norm after this product cancels nothing."""
        if self._shares is None or func._schema.is_mutable or not all(map(is_inexact, args[:2])):
            return None
        if any(each.layout is not torch.strided for each in args[:2]):
            return None
        shares, error = self._shares
        for at, operand in enumerate(args[:2]):
            if operand.untyped_storage() is shares.untyped_storage() and not args[1 - at].is_complex():
                squares = [finite(each).square() for each in args[:2]]
                squares[at] = error.as_strided(operand.shape, operand.stride(), operand.storage_offset()) ** 2
                self._shares = None
                return finite(func(*squares).sqrt())
        return None

    def _uncancelled_squares(self, tensor: torch.Tensor) -> torch.Tensor:
        """An element of a matrix product may be small by chance, while the rounding of its terms is not."""
        squares = tensor.square()
        for product, left, right in self._last_products:
            if tensor.is_contiguous() and tensor.view(-1).is_set_to(product.flatten()):
                return torch.maximum(squares, (left.square() @ right.square()).view_as(tensor))
        return squares

    def _move(self, name: str, result: torch.Tensor, first: torch.Tensor | None, is_ratio: bool) -> None:
        noise, rounding = self.nudge.noise, self._about.unit / abs(self.nudge.size)
        weight = max(1, _TANH_ROUNDINGS * rounding) if name.startswith(_WITH_TANH) else 1
        if first is not None and name in _SOFTMAXES:
            # A kernel may subtract a rounded log-sum-exp, which is as large as the largest score.
            shares = result.exp() if name == "_log_softmax" else result
            # Once that error nears 1, it grows as its exponential does.
            exponent = (_SCORE_ROUNDINGS * self._about.unit * finite(first.abs())).clamp(
                max=_LARGEST_EXPONENT
            )
            error = shares * (exponent.expm1() / (_SCORE_ROUNDINGS * abs(self.nudge.size)))
            result.addcmul_(error, noise(result), value=2)
            if shares is result:
                self._shares = result, torch.empty_like(result).copy_(error)
        if self._undone and (name in _DOTS or name == "sum"):
            result.addcmul_(finite(result), noise(result), value=2 * _SHARE * self._undone)
        if first is not None and name in _TIMES_ERROR:
            result.addcmul_(first, noise(result), value=weight)
        elif name in _ABSOLUTE_ERROR:
            result.add_(noise(result), alpha=weight)
            # A large result is rounded as any other, and the gradient of a log-sum-exp subtracts it.
            result.addcmul_(finite(result), noise(result), value=2 * rounding)
            # Equal arguments give equal errors, which a sum does not average out.
            result.add_(noise(result.new_empty(())), alpha=_COMMON_ROUNDINGS * rounding)
        elif name in _ARITHMETIC and not result.is_complex():
            # What is kept between two products may be kept in float16.
            size, change = result + result.sign() * self._about.smallest_operand, noise(result)
            if is_ratio:
                # `x / x.amax()` is 1 whatever the inputs are, and `x * (1 / amax)` may just miss it.
                # Above a positive one, an index could leave its range.
                change = torch.where((result > 0) & (result.frac() == 0), -change.abs(), change)
            else:
                size = size * result.frac().bool()
            result.addcmul_(finite(size), change, value=_SHARE)
        elif name in _DOTS and self._about.smallest_operand:
            result.addcmul_(finite(result.abs()) + self._about.smallest_operand, noise(result), value=_SHARE)
        elif name in _ARITHMETIC or name in _DOTS or name in _FUNCTIONS:
            result.mul_(1 + _SHARE * noise(result))


class Flushing(Rounding):
    """A reference run whose subnormal exponentials are zero. A large factor may bring the loss into range."""

    def __init__(self, unit: float, seed: int | None) -> None:
        """With a seed, only a random half of them are."""
        super().__init__(Nudge(0, 0, Thorough(unit=unit)))
        self._coin = None if seed is None else Nudge(1, seed)

    def operate(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        if name not in _FLUSHED:
            return result
        flushed = self._is_subnormal(result)
        return result.masked_fill_(
            flushed & (self._coin.noise(result).real > 0) if self._coin else flushed, 0
        )
