"""A searcher's assistants: processes that load its file, and prepare the cases that a forecast names."""

import pickle
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import islice

from warpcheck.execution.ahead.assignments import Assignment, Key
from warpcheck.execution.workers.child import BETWEEN_SIGNS_OF_LIFE, GIB, Child
from warpcheck.execution.workers.forking import Fork
from warpcheck.model.budget import Budget
from warpcheck.model.case import Case

_MOST_WAITING, _MOST_READY, _MOST_BYTES = 64, 1024, GIB // 2
_MOST_DRAWS = 32
_POLL_SECONDS = 0.05


class _Dismissed(Exception):
    """Ends the thread that waits for an assistant."""


class Assistants:
    """Each has a thread here, so that it gets its next case while the search is busy."""

    def __init__(
        self, count: int, start: Callable[[], Child], assignment: Callable[[Case, Budget], Assignment]
    ) -> None:
        self._count, self._start, self._assignment = count, start, assignment
        self.draws: dict[str, list[Case]] = {}
        """The batches of cases that forecasts have drawn, by their names."""
        self._lock = threading.RLock()
        # One for each sort of thread, since waking them all for every case slows the search down.
        self._has_room, self._has_case, self._has_answer = (threading.Condition(self._lock) for _ in range(3))
        self._waiting: dict[Key, Case] = {}
        self._under_way: set[Key] = set()
        self._ready: dict[Key, bytearray] = {}
        self._foreseen: set[Key] = set()
        self._forecast: Fork | None = None
        self._threads: list[threading.Thread] = []
        self._idle = self._bytes = 0
        self._searcher_waits = self._are_dismissed = False

    def follow(self, forecast: Fork) -> None:
        """In place of the one before it."""
        with self._lock:
            self._end_forecast()
            self._forecast = forecast
        with suppress(RuntimeError):
            threading.Thread(target=self._read, args=(forecast,), daemon=True).start()

    def knows(self, key: Key) -> bool:
        with self._lock:
            return key in self._waiting or key in self._under_way or key in self._ready

    def take(self, key: Key, waiting: Callable[[], None]) -> bytearray:
        """Empty where nobody has begun it, or could finish it."""
        with self._lock:
            if key in self._waiting:
                # The search has passed these by.
                for passed in list(islice(self._waiting, list(self._waiting).index(key) + 1)):
                    del self._waiting[passed]
            self._searcher_waits = key in self._under_way
            self._wake()
            try:
                while not self._has_answer.wait_for(lambda: key not in self._under_way, _POLL_SECONDS):
                    waiting()
            finally:
                self._searcher_waits = False
            data = self._drop(key)
            self._wake()
            return data

    def close(self, *, waits: bool) -> None:
        with self._lock:
            self._are_dismissed = True
            self._end_forecast()
        for thread in self._threads if waits else ():
            thread.join()

    def _end_forecast(self) -> None:
        if self._forecast is not None:
            self._forecast.kill()
        self._forecast, self._waiting, self._foreseen = None, {}, set()
        self._has_room.notify_all()
        self._has_case.notify_all()

    def _read(self, forecast: Fork) -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                told = pickle.load(forecast.pipe)
                if isinstance(told, dict):
                    self.draws = dict(list((self.draws | told).items())[-_MOST_DRAWS:])
                    continue
                case, budget = told
                with self._lock:
                    self._has_room.wait_for(
                        lambda: self._forecast is not forecast or len(self._waiting) < _MOST_WAITING
                    )
                    if self._forecast is not forecast:
                        break
                    self._foreseen.add(key := (case.key, budget))
                    if not self.knows(key):
                        self._waiting[key] = case
                        self._wake()
        with self._lock:
            self._forecast = None if self._forecast is forecast else self._forecast
        forecast.close()

    def _wake(self) -> None:
        self._has_room.notify_all()
        if not self._has_work():
            return
        self._has_case.notify()
        if not self._idle and len(self._threads) < self._cores:
            # The system may have no room for another thread.
            with suppress(RuntimeError):
                (thread := threading.Thread(target=self._serve, daemon=True)).start()
                self._threads.append(thread)

    @property
    def _cores(self) -> int:
        return self._count - 1 + self._searcher_waits

    def _has_work(self) -> bool:
        if not self._waiting or len(self._under_way) >= self._cores:
            return False
        stale = (key for key in list(self._ready) if key not in self._foreseen) if self._is_full() else ()
        for key in stale:
            if self._is_full():
                self._drop(key)
        return not self._is_full()

    def _is_full(self) -> bool:
        return self._bytes > _MOST_BYTES or len(self._ready) > _MOST_READY

    def _drop(self, key: Key) -> bytearray:
        data = self._ready.pop(key, bytearray())
        self._bytes -= len(data)
        return data

    def _serve(self) -> None:
        """One that fails is not replaced: the searcher meets whatever it met, and reports that."""
        with suppress(Exception), closing(self._start()) as assistant:
            self._answer_of(assistant)
            while True:
                (key, case), data = self._next(), bytearray()
                try:
                    assistant.send(self._assignment(case, key[1]))
                    data = self._answer_of(assistant)
                finally:
                    with self._lock:
                        self._under_way.remove(key)
                        self._ready[key] = data
                        self._bytes += len(data)
                        self._has_answer.notify()

    def _next(self) -> tuple[Key, Case]:
        with self._lock:
            self._idle += 1
            self._has_case.wait_for(lambda: self._are_dismissed or self._has_work())
            self._idle -= 1
            self._require_wanted()
            self._under_way.add(key := next(iter(self._waiting)))
            case = self._waiting.pop(key)
            self._wake()
            return key, case

    def _answer_of(self, assistant: Child) -> bytearray:
        while not isinstance(
            message := assistant.receive(BETWEEN_SIGNS_OF_LIFE, lambda _: self._require_wanted()), bytearray
        ):
            self._require_wanted()
        return message

    def _require_wanted(self) -> None:
        if self._are_dismissed:
            raise _Dismissed
