"""The order in which xdist is given the gate's items, so that its workers end at about the same time.

xdist starts each worker on two neighbouring items or more, and takes none back. In the order of collection,
a few workers would get all the parts of the slowest file.
"""

import math
from collections.abc import Mapping, Sequence

import pytest

_CACHE_KEY = "warpcheck/seconds"


def balanced(items: Sequence[pytest.Item], seconds: Mapping[str, float], workers: int) -> list[pytest.Item]:
    """Each worker starts on one of the longest items, and the longer it is, the shorter is its second.

    An item that has no time yet counts as long. Equal ones keep their order.
    """
    by_length = sorted(items, key=lambda item: -seconds.get(item.nodeid, math.inf))
    longest, others = by_length[:workers], by_length[workers:]
    if len(others) < workers:
        # So few are dealt like cards: the first workers get a second item.
        return longest[::-1] + others
    pairs = zip(longest, reversed(others), strict=False)
    return [item for pair in pairs for item in pair] + others[:-workers]


def recalled_seconds(config: pytest.Config) -> dict[str, float]:
    """What each item took when it last ran."""
    kept = config.cache.get(_CACHE_KEY, {}) if hasattr(config, "cache") else {}
    if not isinstance(kept, dict):
        return {}
    return {item: seconds for item, seconds in kept.items() if isinstance(seconds, float)}


def remember_seconds(config: pytest.Config, seconds: Mapping[str, float]) -> None:
    if seconds and hasattr(config, "cache"):
        config.cache.set(_CACHE_KEY, recalled_seconds(config) | dict(seconds))
