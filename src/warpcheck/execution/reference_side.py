"""Runs a program through the reference, and says why where that gives nothing to compare with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from warpcheck.execution.job import Reply
from warpcheck.execution.preparation import Preparation
from warpcheck.formats.running import describe
from warpcheck.inputs.reach import domain_of, is_extreme, reach_of, tensor_sizes
from warpcheck.inputs.sentinels import PADDING
from warpcheck.model.budget import Budget
from warpcheck.model.case import INITIAL, Case
from warpcheck.model.program import Program
from warpcheck.model.result import OUT_OF_MEMORY, TOO_LARGE
from warpcheck.model.trial import Outcome, Status
from warpcheck.model.vocabulary import Reach
from warpcheck.oracle.consent import NotHandled
from warpcheck.oracle.exhaustion import is_out_of_memory
from warpcheck.oracle.expectations import Expectations
from warpcheck.oracle.following import Expected, calls_of, cases_about_weights, follow
from warpcheck.oracle.reference import Weights
from warpcheck.oracle.relations import holds_for_reference
from warpcheck.oracle.watch import TooCostly

NOT_FINITE = "the reference gives NaN"
NOT_ACCEPTED = "the reference does not accept the case"
NOT_MADE = "its inputs or its module cannot be made at these sizes"


class EndedEarly(Exception):
    def __init__(self, outcome: Outcome, reply: Reply | None = None) -> None:
        self.outcome, self.reply = outcome, reply


class OutOfMemory(EndedEarly):
    """Unlike the other endings, it might not come about in another process."""


class ReferenceSide:
    def __init__(self, expectations: Expectations, note: Callable[[str], None]) -> None:
        self._expectations, self._rules, self._note = expectations, expectations.rules, note

    def cases_about_weights(self, program: Program, budget: Budget) -> list[Case]:
        with self.errors(NOT_MADE):
            return cases_about_weights(program, self._expectations, budget)

    def expect(self, program: Program, budget: Budget, case: Case, weights: dict[str, Weights]) -> Expected:
        matched = weights.get(program.case.key, Weights()).buffers
        if program.case != case:
            # What a pattern leaves in a buffer says nothing about the whole.
            weights = {key: each._replace(buffers=frozenset()) for key, each in weights.items()}
        if (case.weights != INITIAL or program.changes_weights) and not weights[program.case.key].can_vary:
            raise EndedEarly(Outcome(Status.REJECTED, "the two sides share no weights to vary"))
        with self.errors(NOT_MADE):
            calls = calls_of(program, self._expectations, budget, weights)
        with self.errors(NOT_ACCEPTED):
            expected = follow(program, calls, self._expectations, budget, weights)
        for name in sorted(expected.main.runs.updated_buffers - matched):
            self._note(
                f"the reference updates `{name}`, and no buffer of the kernel's is surely the same: "
                "only its effect on later calls is checked"
            )
        truth = expected.main.runs.truth.values()
        if not self._has_odd_values(case) and any(out.isnan().any() for out in truth):
            raise EndedEarly(Outcome(Status.REJECTED, NOT_FINITE))
        if (
            (pieces := expected.main.call.pieces)
            and expected.main.has_reference
            and not pieces[0].has_backward
        ):
            with self.errors("the reference does not accept the property's calls"):
                if not holds_for_reference(
                    self._expectations.on_pieces(expected.main, budget), expected.main
                ):
                    raise NotHandled("the reference does not have the property there")
        is_ordinary = self.reach(program, case) is not Reach.EXTREME and expected.main.has_reference
        if is_ordinary and 0 not in tensor_sizes(self._rules, case) and not any(out.numel() for out in truth):
            # Ordinary sizes can still crop everything away, and an empty tensor is an extreme.
            raise EndedEarly(Outcome(Status.REJECTED, "the reference's output is empty"))
        return expected

    def adopt(self, prepared: Preparation) -> Expected:
        """Does what `expect` did in the assistant."""
        self._expectations.notes |= dict.fromkeys(prepared.reference_notes)
        for note in prepared.notes:
            self._note(note)
        if isinstance(prepared.expected, Outcome):
            raise EndedEarly(prepared.expected)
        return prepared.expected

    def reach(self, program: Program, case: Case) -> Reach:
        reaches = (reach_of(self._rules, each) for each in (case, *program.others))
        return max(reaches, key=lambda reach: reach.distance)

    def _has_odd_values(self, case: Case) -> bool:
        is_padded = bool(PADDING.keys() & case.values.values())
        return is_padded or any(
            is_extreme(domain_of(self._rules, name), each) for name, each in case.values.items()
        )

    @contextmanager
    def errors(self, cause: str) -> Iterator[None]:
        try:
            yield
        except NotHandled as refusal:
            raise EndedEarly(Outcome(Status.REJECTED, str(refusal))) from None
        except (Exception, SystemExit, TooCostly) as error:
            if isinstance(error, TooCostly) or is_out_of_memory(error):
                ending = EndedEarly if isinstance(error, TooCostly) else OutOfMemory
                cause = OUT_OF_MEMORY if isinstance(error, torch.OutOfMemoryError) else ""
                raise ending(Outcome(Status.UNAFFORDABLE, TOO_LARGE, cause)) from None
            reason = describe(error, self._expectations.file)
            raise EndedEarly(Outcome(Status.REJECTED, reason, cause)) from None
