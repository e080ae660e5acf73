"""Colour and progress for a terminal. Output that goes to a file or a pipe gets neither."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from warpcheck.model.events import Event, Found, Progress
from warpcheck.report.findings import plain, plain_code

_SECONDS_BEFORE_A_LINE, _SECONDS_BETWEEN_LINES = 15, 30
_STYLES = {
    r"(?m)^FAIL\b": "bold red",
    r"(?m)^PASS\b": "bold green",
    r"(?m)^(WARN|UNCHECKED|ACCEPTED)\b": "bold yellow",
    r"(?m)^  warpcheck replay .*": "cyan",
}


def show(text: str) -> None:
    styled = Text(plain(text))
    for pattern, style in _STYLES.items():
        styled.highlight_regex(pattern, style)
    Console(soft_wrap=True).print(styled)


def show_json(data: object) -> None:
    print(plain_code(json.dumps(data)))


@contextmanager
def progress() -> Iterator[Callable[[Event], None]]:
    """Yields a listener that keeps one line on standard error up to date."""
    console = Console(stderr=True)
    if not console.file.isatty():
        yield lambda _: None
        return
    with console.status("loading") as status:
        yield _listener(lambda line: status.update(Text(line)), 0, 0)


def occasional_progress(say: Callable[[str], None]) -> Callable[[Event], None]:
    """A listener for a search that shares its terminal with others. A short search prints nothing."""
    return _listener(say, _SECONDS_BEFORE_A_LINE, _SECONDS_BETWEEN_LINES)


def _listener(say: Callable[[str], None], first_wait: float, later_waits: float) -> Callable[[Event], None]:
    due, found = time.monotonic() + first_wait, 0

    def listen(event: Event) -> None:
        nonlocal due, found
        found += isinstance(event, Found)
        if isinstance(event, Progress) and time.monotonic() >= due:
            due = time.monotonic() + later_waits
            say(plain(f"{event.target}: {event.stage} ({event.judged:,} cases judged, {found} found)"))

    return listen
