"""torch's operators while launches run only in part: unknowns are passed on, and costly work is skipped."""

import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn
from unittest import mock

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from warpcheck.emulator.knowledge import Indices, Knowledge
from warpcheck.oracle.trace import written_by

# In elements read or written: about a second in all. An operator under the second limit always runs.
_ALLOWANCE, _FREE = 2**29, 2**12
_PRODUCTS_PER_ELEMENT = 32
_MULTIPLIES = re.compile(r"mm$|matmul|linear|einsum|conv|attention|rnn|lstm|gru|dist")
_TOUCHES_NO_VALUES = re.compile(r"(new_)?empty|_unsafe_view|set_|sym_|is_same_size|record_stream")
_ZEROS = ("zeros", "zeros_like", "new_zeros", "zero_")
_COPIES = ("clone", "_to_copy", "copy_")
_NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_ON_THE_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)


class Undetermined(Exception):
    """The host code needs a value that the sample left unknown."""


@contextmanager
def sampled_operators(knowledge: Knowledge) -> Iterator[None]:
    operators = _Operators(knowledge)

    def guarded(read: Callable[..., Any]) -> Callable[..., Any]:
        return lambda tensor, *args, **kwargs: (
            read(tensor, *args, **kwargs) if knowledge.is_whole(tensor) else operators.give_up()
        )

    with ExitStack() as stack:
        # These read a tensor without an operator, and so does compiled code.
        for name in ("tolist", "numpy"):
            stack.enter_context(mock.patch.object(torch.Tensor, name, guarded(getattr(torch.Tensor, name))))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(operators)
        yield


class _Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__()
        self._knowledge, self._left = knowledge, float(_ALLOWANCE)
        self._outlines: dict[str, Any] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or torch would import it, which takes seconds."""
        return False

    def give_up(self) -> NoReturn:
        self._knowledge.give_up()
        raise Undetermined

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(func, OpOverload):
            self.give_up()
        if func.namespace not in ("aten", "prims", "prim", "profiler"):
            # The user's own operator, whose launches and operators must be seen one by one.
            with self:
                return func.redispatch(_ON_THE_CPU, *args, **kwargs)
        name, given = func._opname, tensors_in((args, kwargs))
        if _TOUCHES_NO_VALUES.match(name) or any(tensor.is_meta for tensor in given):
            return func(*args, **kwargs)
        is_known = all(map(self._knowledge.is_whole, given))
        is_view = func.is_view or torch.Tag.inplace_view in func.tags
        outline = None if is_view else self._outline(func, args, kwargs)
        if outline is None:
            return func(*args, **kwargs) if is_known else self._blindly(func, args, kwargs)
        work = _work(name, [*given, *tensors_in(outline)])
        if is_known and (work < _FREE or work <= self._left):
            self._left -= work
            return func(*args, **kwargs)
        return self._without_running(func, args, kwargs, outline)

    def _outline(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        forms = tree_map_only(torch.Tensor, _form, (args, kwargs))
        if (key := repr((func, forms))) not in self._outlines:
            self._outlines[key] = outline_of(func, args, kwargs)
        return self._outlines[key]

    def _blindly(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        """Runs it on what is there. A view is as known as its base, and a wrong shape raises."""
        if _NEEDS_VALUES.intersection(func.tags):
            self.give_up()
        try:
            result = func(*args, **kwargs)
        except (RuntimeError, IndexError):
            # Unknown indices may be out of range, and an unknown matrix singular.
            unknown = [each for each in tensors_in((args, kwargs)) if not self._knowledge.is_whole(each)]
            if not func.is_view and (
                "linalg" in func._opname or not all(map(torch.is_floating_point, unknown))
            ):
                self.give_up()
            raise
        if any(isinstance(leaf, bool | int | float) for leaf in tree_leaves(result)):
            self.give_up()
        bases = {each.untyped_storage().data_ptr() for each in tensors_in((args, kwargs))}
        fresh = [each for each in tensors_in(result) if each.untyped_storage().data_ptr() not in bases]
        for tensor in (*fresh, *written_by(func, args, kwargs) * (torch.Tag.inplace_view not in func.tags)):
            self._knowledge.forget(tensor)
        return result

    def _without_running(self, func: OpOverload, args: Any, kwargs: Any, outline: Any) -> Any:
        name, written = func._opname, written_by(func, args, kwargs)
        result: Any
        if written and any(each.alias_info for each in func._schema.returns):
            for tensor, hollow in zip(written, tensors_in(outline), strict=False):
                if tensor.shape != hollow.shape:
                    tensor.resize_(hollow.shape)
            result = written[0] if isinstance(outline, torch.Tensor) else tuple(written)
        else:
            result = tree_map_only(torch.Tensor, lambda like: _hollow(like, "cpu"), outline)
        if name in _ZEROS and result.nbytes == result.untyped_storage().nbytes():
            self._knowledge.fill(result, torch.zeros(1, dtype=torch.uint8))
            return result
        is_pointwise = isinstance(result, torch.Tensor) and (
            torch.Tag.pointwise in func.tags or name in _COPIES
        )
        # torch cannot index every dtype, which is no fault of the kernel's.
        part = None
        with suppress(NotImplementedError):
            part = self._known_part(func, args, kwargs, result.shape) if is_pointwise else None
        for tensor in (*written, *tensors_in(result)):
            self._knowledge.forget(tensor)
        if part is not None:
            self._knowledge.write(result, *part)
        return result

    def _known_part(
        self, func: OpOverload, args: Any, kwargs: Any, shape: torch.Size
    ) -> tuple[Indices, torch.Tensor] | None:
        """A pointwise operator's results for the elements at which all its operands are known."""
        operands = tensors_in((args[func._opname == "copy_" :], kwargs))
        partial = [each for each in operands if not self._knowledge.is_whole(each)]
        if not shape or not partial or (lead := max(partial, key=torch.numel)).shape != shape:
            return None
        indices = self._knowledge.known(lead)
        for operand in (each for each in partial if each is not lead):
            kept = self._knowledge.are_known(operand.expand(shape), indices)
            indices = tuple(index[kept] for index in indices)
        if not len(indices[0]):
            return None
        # One with no axes stays so, since it would otherwise take part in choosing the dtype.
        args, kwargs = tree_map_only(
            torch.Tensor, lambda each: each.expand(shape)[indices] if each.dim() else each, (args, kwargs)
        )
        kwargs.pop("memory_format", None)
        return indices, func(*args, **kwargs)


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def outline_of(func: OpOverload, args: Any, kwargs: Any) -> Any:
    """What it returns, as meta tensors. None where that takes values, or where it raises."""
    with suppress(Exception):
        hollow_args, hollow_kwargs = tree_map_only(torch.Tensor, _hollow, (args, kwargs))
        if any(each.name == "device" and each.kwarg_only for each in func._schema.arguments):
            hollow_kwargs["device"] = torch.device("meta")
        outline = func(*hollow_args, **hollow_kwargs)
        return _laid_out_like(outline, args[:2]) if func._opname == "convolution" else outline
    return None


def _form(tensor: torch.Tensor) -> str:
    return repr((tensor.shape, tensor.layout is torch.strided and tensor.stride(), tensor.dtype))


def _hollow(like: torch.Tensor, device: str = "meta") -> torch.Tensor:
    return torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=device)


def _laid_out_like(result: torch.Tensor, operands: list[torch.Tensor]) -> torch.Tensor:
    """A convolution keeps its channels last on any device but `meta`."""
    last = {4: torch.channels_last, 5: torch.channels_last_3d}.get(result.dim())
    if last is None or not any(
        each.is_contiguous(memory_format=last) and not each.is_contiguous() for each in operands
    ):
        return result
    return result.contiguous(memory_format=last)


def _work(name: str, tensors: list[torch.Tensor]) -> float:
    """A product of matrices multiplies as often as the root of the product of its three sizes."""
    sizes = sorted(tensor.numel() for tensor in tensors)
    products = math.sqrt(math.prod(sizes[-3:])) if _MULTIPLIES.search(name) else 0
    return sum(sizes) + products / _PRODUCTS_PER_ELEMENT
