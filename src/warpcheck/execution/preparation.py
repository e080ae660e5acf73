"""The work on one case that an assistant has done before the search came to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from warpcheck.execution.job import Answer, Reply
from warpcheck.execution.workers.transport import raw_bytes
from warpcheck.model.trial import Outcome, Status
from warpcheck.oracle.following import Expected
from warpcheck.oracle.outputs import Outputs
from warpcheck.oracle.reference import Weights


@dataclass(frozen=True, kw_only=True)
class Preparation:
    weights: Mapping[str, Weights]
    draws_random_numbers: bool
    """It holds only if the searcher has come to the same two."""
    expected: Expected | Outcome
    """An outcome where the reference gives nothing to compare with."""
    notes: tuple[str, ...] = ()
    reference_notes: tuple[str, ...] = ()
    reply: Reply | None = None
    """From the assistant's own worker, if it has one."""
    outcome: Outcome | None = None
    may_stand: bool = False
    """Whether, if it passed there, the searcher's worker need not run it."""

    @property
    def is_doubtful(self) -> bool:
        """An assistant has less memory than the searcher."""
        return self.outcome is None or self.outcome.status is Status.UNAFFORDABLE

    @property
    def standing_reply(self) -> Reply | None:
        is_clean = self.outcome is not None and self.outcome.status in (Status.PASSED, Status.VACUOUS)
        return replace(self.reply, worker=None) if self.reply and self.may_stand and is_clean else None

    def outcome_of(self, reply: Reply) -> Outcome | None:
        """Its own, where the kernel has given the very same answers again."""
        if self.reply is None or self.is_doubtful:
            return None
        return self.outcome if _gist(reply) == _gist(self.reply) else None


def _gist(reply: Reply) -> tuple[object, ...]:
    seen = replace(reply.observation, steps=0)
    return seen, reply.error, reply.symptom, reply.store, list(map(_answered, reply.answers))


def _answered(answer: Answer) -> tuple[object, ...]:
    return answer.step, answer.draws, answer.aliases, list(map(_bits, (answer.outputs, *answer.pieces)))


def _bits(outputs: Outputs) -> dict[str, object]:
    return {label: (out.dtype, out.shape, bytes(raw_bytes(out))) for label, out in outputs.items()}
