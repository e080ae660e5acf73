"""Streams and events for a pretended GPU, where all work is done by the time a call returns."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

# Multiples of 16 look like pointers, and avoid CUDA's special handles 1 and 2.
_handles = itertools.count(16, 16)


class _AlwaysDone:
    def query(self) -> bool:
        return True

    def synchronize(self, *args: Any, **kwargs: Any) -> None:
        synchronize()


class Stream(_AlwaysDone):
    device = torch.device("cuda", 0)
    device_index = 0

    def __init__(self, device: Any = None, priority: int = 0, **kwargs: Any) -> None:
        self.cuda_stream = self.stream_id = next(_handles)
        self.priority = priority
        self._outer: list[Stream] = []

    def __enter__(self) -> Stream:
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        set_stream(self._outer.pop())

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    wait_stream = wait_event = _AlwaysDone.synchronize


class Event(_AlwaysDone):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._recorded = 0.0

    def record(self, stream: Stream | None = None) -> None:
        self._recorded = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        return (end_event._recorded - self._recorded) * 1000

    wait = _AlwaysDone.synchronize


_default = _current = Stream()
_default.cuda_stream = _default.stream_id = 0
stream_listeners: list[Callable[[int], None]] = []
"""Called with the handle of each stream that becomes current. The default stream's is 0."""
wait_listeners: list[Callable[[], None]] = []
"""Called whenever the host or a stream is made to wait for queued work."""


def default_stream(device: Any = None) -> Stream:
    return _default


def current_stream(device: Any = None) -> Stream:
    return _current


def synchronize(device: Any = None) -> None:
    for listener in wait_listeners:
        listener()


def set_stream(stream: Stream) -> None:
    global _current
    _current = stream
    for listener in stream_listeners:
        listener(stream.cuda_stream)


@contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    with stream or current_stream():
        yield
