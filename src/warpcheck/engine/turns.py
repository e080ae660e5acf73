"""Lets the series of several phases take turns, so that a run which stops early has touched each."""

from collections.abc import Generator, Iterator, Sequence

from warpcheck.engine.phases.base import Proposal, Series
from warpcheck.model.space import Rules

Taker = Iterator[Proposal | None]
"""None passes a turn."""


def in_turns(rules: Rules, takers: Sequence[Taker], filler: Series | None = None) -> Series:
    """A turn lasts until its series has proposed a case that counts."""
    left = list(takers)
    while left:
        for each in list(left):
            if not (yield from _turn(rules, each)):
                left.remove(each)
        for _ in range(1 + len(left) // 4 if left else 0):
            yield from _turn(rules, filler or iter(()))


def _turn(rules: Rules, taker: Taker) -> Generator[Proposal, None, bool]:
    for proposal in taker:
        if proposal is None:
            return True
        if proposal.is_question or rules.admits(proposal.case):
            yield proposal
            if not proposal.is_question:
                return True
    return False
