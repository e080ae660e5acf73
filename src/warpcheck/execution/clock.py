"""Tells the front that the searcher is alive, and the search when to stop."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import BaseFileLock, Timeout

from warpcheck.execution.workers.channel import Channel
from warpcheck.model.events import Progress, Stage
from warpcheck.model.result import OUT_OF_TIME

_SECONDS_BETWEEN_BEATS = 0.25


class Interrupted(Exception):
    """The front has said "stop", or the time ran out, while the searcher was waiting for something."""


class Clock:
    def __init__(self, front: Channel) -> None:
        self._stage: Stage = "searching"
        self.judged = 0
        self.is_on_large_case = False
        self._building_seconds = 0.0
        self._front: Channel | None = front
        self._target = ""
        self._deadline = self._cut_off = math.inf
        self._last_beat = self._last_call = 0.0

    def start(self, target: str) -> None:
        self._target, self.judged, self._last_beat = target, 0, 0.0
        self.allow(None)

    def allow(self, seconds: float | None) -> None:
        self._last_call = time.monotonic()
        self._deadline = self.now + (math.inf if seconds is None else seconds)
        self.beat()

    @contextmanager
    def during(self, stage: Stage) -> Iterator[None]:
        before, self._stage = self._stage, stage
        try:
            yield
        finally:
            self._stage = before

    @contextmanager
    def cutting_off(self, extra_seconds: float = 0) -> Iterator[None]:
        """A wait for the kernel ends this long after the deadline."""
        before, self._cut_off = self._cut_off, self._deadline + extra_seconds
        try:
            yield
        finally:
            self._cut_off = before

    def beat(self, compiling: Stage | None = None) -> None:
        now = time.monotonic()
        if compiling == "building":
            self._building_seconds += now - self._last_call
        self._last_call = now
        if now - self._last_beat > _SECONDS_BETWEEN_BEATS:
            self._last_beat = now
            self._tell(Progress(self._target, compiling or self._stage, self.judged))

    def announce(self, title: str) -> None:
        self._tell(Progress(self._target, self._stage, self.judged, found=title))

    def detach(self) -> None:
        """For a fork of the searcher, which has no front."""
        self._front = None

    def _tell(self, progress: Progress) -> None:
        if self._front is not None:
            self._front.send(progress)

    def wait(self, compiling: Stage | None = None) -> None:
        self.beat(compiling)
        if self.interrupted:
            raise Interrupted("the run was interrupted")
        # A failure that is being confirmed must not seem to have gone.
        # Nor may a hang: a small case is quick unless it hangs, and has a time limit of its own.
        if self.now > self._cut_off and self._stage != "shrinking" and (compiling or self.is_on_large_case):
            raise Interrupted(OUT_OF_TIME)

    def wait_for(self, lock: BaseFileLock) -> None:
        """Raises `Interrupted` only while another process holds the lock."""
        while not lock.is_locked:
            try:
                lock.acquire(timeout=_SECONDS_BETWEEN_BEATS)
            except Timeout:
                self.wait()

    @property
    def is_detached(self) -> bool:
        return self._front is None

    @property
    def interrupted(self) -> bool:
        """After its request, the only thing that a front ever says is "stop"."""
        return self._front is not None and self._front.has_message()

    @property
    def now(self) -> float:
        """In seconds, less those spent on builds."""
        return time.monotonic() - self._building_seconds

    @property
    def seconds_left(self) -> float:
        return -math.inf if self.interrupted else self._deadline - self.now
