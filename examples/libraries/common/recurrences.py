"""What FLA's recurrences share: a state for each sequence and head, and dense or ragged batches."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

import warpcheck as wc

ALL_DTYPES = ("float32", "bfloat16", "float16")
WIDTH = wc.dim(32, max=256)


def recurrence(step: Callable[..., tuple[Tensor, Tensor]]) -> Callable[..., tuple[Tensor, Tensor]]:
    """A reference that runs `step(state, q, k, v, ...)`, which returns the next state and an output.

    The state is (batch, heads, K, V). A step gets each sequence's vectors as columns, and its numbers as
    1 x 1 matrices. Arguments with no time axis come as they are.
    """

    def reference(
        q: Tensor,
        initial_state: Tensor | None,
        output_final_state: bool,
        cu_seqlens: Tensor | None = None,
        reverse: bool = False,
        **rest: Any,
    ) -> tuple[Tensor, Tensor]:
        batch, length, heads, width = rest["v"].shape
        timed = {name: x for name, x in {"q": q, **rest}.items() if torch.is_tensor(x) and x.ndim > 2}
        fixed = {name: x for name, x in rest.items() if name not in timed}
        timed = {name: columns(x, heads).unbind(1) for name, x in timed.items()}
        spans = [(0, length)] if cu_seqlens is None else list(pairwise(cu_seqlens.tolist()))
        if initial_state is None:
            initial_state = q.new_zeros(batch * len(spans), heads, q.shape[-1], width)
        outputs, finals = {}, []
        for span, state in zip(spans, initial_state.float().split(batch), strict=True):
            for t in range(*span)[:: -1 if reverse else 1]:
                state, outputs[t] = step(state, **{name: x[t] for name, x in timed.items()}, **fixed)
            finals.append(state)
        return torch.stack([outputs[t] for t in range(length)], 1).to(q.dtype), torch.cat(finals)

    return reference


def columns(x: Tensor, heads: int) -> Tensor:
    x = x.float().reshape(*x.shape[:3], -1, 1)
    return x if x.shape[2] == heads else x.repeat_interleave(heads // x.shape[2], 2)


def read(state: Tensor, q: Tensor) -> Tensor:
    return (q * state).sum(-2) / q.shape[-2] ** 0.5


def recall(state: Tensor, key: Tensor) -> Tensor:
    """The value that `state` holds for `key`, as a row."""
    return (key * state).sum(-2, keepdim=True)


def dense_and_ragged(
    dims: dict[str, Any], inputs: dict[str, Any], keywords: dict[str, Any], **rest: Any
) -> dict[str, wc.Space]:
    """Variants with and without `cu_seqlens`. Each has `B` rows of `T` steps, which hold `N` sequences."""
    ends = wc.tensor("N+1", values=wc.values.cu_seqlens("T"), dtype="int64")
    packed = {"B": wc.dim(1, fixed=True), "N": 3}
    return {
        "dense": wc.Space(dims={"B": 2, "N": "B"} | dims, inputs=inputs, keywords=keywords, **rest),
        "ragged": wc.Space(
            dims=packed | dims, inputs=inputs, keywords=keywords | {"cu_seqlens": ends}, **rest
        ),
    }


def spaces(
    *, grad: bool = True, grouped: bool = False, chunked: bool = False, width: Any = WIDTH, **arguments: Any
) -> dict[str, wc.Space]:
    """`q`, `k`, `v` and the states, beside or replaced by `arguments`. Values have `HV` heads."""
    dims = {"T": 160 if chunked else 32, "H": 2, "K": wc.dim(64, max=256), "V": width}
    dims |= {"G": 2, "HV": "H * G"} if grouped else {"HV": "H"}
    keywords = {"k": wc.tensor("B T H K", grad=grad), "v": wc.tensor("B T HV V", grad=grad)} | arguments
    keywords["initial_state"] = wc.tensor("N HV K V", dtype="float32", optional=True, grad=grad)
    keywords["output_final_state"] = True
    inputs = {"q": wc.tensor("B T H K", grad=grad)}
    return dense_and_ragged(dims, inputs, keywords, dtypes=["bfloat16"] if chunked else ALL_DTYPES)
