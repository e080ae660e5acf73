"""What an assistant is asked to prepare, and how the result gets back to the searcher unchanged."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from warpcheck.model.budget import Budget
from warpcheck.model.case import Case
from warpcheck.oracle.reference import Weights

Key = tuple[str, Budget]


@dataclass(frozen=True)
class Assignment:
    case: Case
    budget: Budget
    weights: Weights
    """Those that the kernel had when it was last built. Only the searcher's own worker can tell for sure."""
    draws_random_numbers: bool
    runs_kernel: bool


def packed(value: object, shared: Sequence[object]) -> pickle.PickleBuffer:
    """`shared` are objects of which the other process has its own, in the same order."""
    places = {id(each): place for place, each in enumerate(shared)}

    class Pickler(pickle.Pickler):
        dispatch_table = {torch.Tensor: _reduce, torch.nn.Parameter: _reduce}  # noqa: RUF012

        def persistent_id(self, each: object) -> int | None:
            return places.get(id(each))

    stream = io.BytesIO()
    Pickler(stream, protocol=5).dump(value)
    return pickle.PickleBuffer(stream.getbuffer())


def unpacked(data: bytearray, shared: Sequence[object]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> object:
            return shared[place]

    return Unpickler(io.BytesIO(data)).load()


def _reduce(tensor: torch.Tensor) -> tuple[Any, ...]:
    """With its strides and its device, since those decide the order of a sum."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    whole = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
    layout = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    return _rebuild, (pickle.PickleBuffer(whole.cpu().numpy().data), tensor.dtype, tensor.device.type, layout)


def _rebuild(data: bytearray, dtype: torch.dtype, device: str, layout: tuple[Any, ...]) -> torch.Tensor:
    flat = torch.frombuffer(data, dtype=dtype) if len(data) else torch.empty(0, dtype=dtype, device="cpu")
    return flat.to(device).as_strided(*layout)
