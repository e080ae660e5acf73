"""CUDA graphs for a pretended GPU. A capture lists torch's operators and Triton's launches, and runs none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from warpcheck.execution.devices.sampled_operators import outline_of, tensors_in
from warpcheck.execution.devices.triton_record import record, refuse
from warpcheck.oracle.trace import written_by
from warpcheck.toolchain.intercept import before_each_build

_has_compiled_code = False


def pretend_graphs() -> None:
    def note_build(_: object) -> None:
        global _has_compiled_code
        _has_compiled_code = True
        if record.captured is not None:
            _require_no_compiled_code()

    before_each_build(note_build)
    cuda: Any = torch.cuda
    cuda.CUDAGraph, cuda.graph = Graph, capturing
    cuda.graph_pool_handle = lambda: (0, 0)
    cuda.is_current_stream_capturing = lambda: record.captured is not None


def _require_no_compiled_code() -> None:
    """Its launches run at once, and cannot be kept for later."""
    if _has_compiled_code:
        refuse("CUDA graphs need a GPU once CUDA C++ has been built")


class Graph:
    def __init__(self, keep_graph: bool = False) -> None:
        self.work: list[Callable[[], object]] | None = None

    def capture_begin(self, *args: Any, **kwargs: Any) -> None:
        refuse("CUDA graphs need a GPU unless `torch.cuda.graph` captures them")

    def replay(self) -> None:
        if self.work is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        # A graph knows addresses, and nothing of autograd.
        with torch.inference_mode():
            for each in self.work:
                each()

    def reset(self) -> None:
        self.work = None

    def pool(self) -> tuple[int, int]:
        return 0, 0


@contextmanager
def capturing(cuda_graph: Graph, *args: Any, **kwargs: Any) -> Iterator[None]:
    _require_no_compiled_code()
    torch.cuda.synchronize()
    work: list[Callable[[], object]] = []
    record.captured = work
    try:
        with _Capture(work):
            yield
    finally:
        record.captured = None
    cuda_graph.work = work


class _Capture(TorchDispatchMode):
    def __init__(self, work: list[Callable[[], object]]) -> None:
        super().__init__()
        self._work = work

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or torch would import it, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view or torch.Tag.inplace_view in func.tags or _only_allocates(func._opname):
            return func(*args, **kwargs)
        if (outline := outline_of(func, args, kwargs)) is None:
            refuse(f"CUDA graphs need a GPU to capture {func}")
        # Later changes to a tensor's shape or storage must not reach the graph.
        kept_args, kept_kwargs = tree_map_only(torch.Tensor, torch.detach, (args, kwargs))
        if written := written_by(func, args, kwargs):
            if [each.shape for each in written] != [each.shape for each in tensors_in(outline)]:
                refuse(f"CUDA graphs need a GPU to capture {func}")
            self._work.append(lambda: func(*kept_args, **kept_kwargs))
            return written[0] if isinstance(outline, torch.Tensor) else tuple(written)
        result = tree_map_only(torch.Tensor, lambda like: torch.empty_like(like, device="cpu"), outline)
        outputs = [each.detach() for each in tensors_in(result)]

        def fill() -> None:
            for output, values in zip(outputs, tensors_in(func(*kept_args, **kept_kwargs)), strict=True):
                output.copy_(values)

        self._work.append(fill)
        return result


def _only_allocates(name: str) -> bool:
    return name.startswith(("empty", "new_empty")) or name == "_unsafe_view"
