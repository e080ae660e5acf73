"""Lets a channel send a tensor as its raw bytes, several times faster than torch's own pickling."""

import pickle
from typing import Any

import torch

from warpcheck.execution.workers.channel import REDUCERS


def raw_bytes(tensor: torch.Tensor) -> memoryview:
    dense = tensor.detach().resolve_conj().resolve_neg().cpu().contiguous()
    # `contiguous` leaves any stride on an axis of size 1, and a view as bytes rejects those.
    return dense.as_strided((dense.numel(),), (1,)).view(torch.uint8).numpy().data


def _reduce(tensor: torch.Tensor) -> tuple[Any, ...]:
    return _rebuild, (pickle.PickleBuffer(raw_bytes(tensor)), tensor.dtype, tuple(tensor.shape))


def _rebuild(data: bytearray, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    if not len(data):
        return torch.empty(shape, dtype=dtype, device="cpu")
    return torch.frombuffer(data, dtype=dtype).view(shape)


def send_tensors_raw() -> None:
    REDUCERS[torch.Tensor] = REDUCERS[torch.nn.Parameter] = _reduce
