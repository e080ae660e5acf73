"""An assistant's work on one assignment."""

from dataclasses import replace

from warpcheck.execution.ahead.assignments import Assignment
from warpcheck.execution.comparison import Comparison
from warpcheck.execution.preparation import Preparation
from warpcheck.execution.reference_side import EndedEarly, OutOfMemory, ReferenceSide
from warpcheck.execution.sending import has_plain_arguments
from warpcheck.model.probes.registry import program_of
from warpcheck.model.program import Program
from warpcheck.model.trial import Outcome
from warpcheck.oracle.expectations import Expectations, NeedsGpu
from warpcheck.oracle.following import Expected


def prepare(assignment: Assignment, expectations: Expectations, comparison: Comparison) -> Preparation | None:
    """None where the searcher had better do it all."""
    program = program_of(expectations.rules, assignment.case)
    expectations.may_use_gpu = assignment.runs_kernel
    expectations.draws_random_numbers = assignment.draws_random_numbers
    try:
        prepared = _by_the_reference(program, assignment, expectations)
    except (Exception, NeedsGpu):
        return None
    if expectations.draws_random_numbers != assignment.draws_random_numbers:
        return None
    if isinstance(prepared.expected, Outcome):
        return prepared
    # A copy of another kind of argument may not be equal to it, and would send the reference another way.
    if not all(map(has_plain_arguments, prepared.expected.calls.values())):
        return None
    if not assignment.runs_kernel or program.worker == "sanitizer":
        return prepared
    reply, outcome = comparison.rehearse(program, assignment.budget, prepared.expected)
    return replace(prepared, reply=reply, outcome=outcome)


def _by_the_reference(program: Program, assignment: Assignment, expectations: Expectations) -> Preparation:
    # The search may never come to the earlier assignments, and must not get their notes.
    expectations.notes.clear()
    notes: list[str] = []
    reference = ReferenceSide(expectations, notes.append)
    weights = {
        case.key: assignment.weights for case in reference.cases_about_weights(program, assignment.budget)
    }
    expected: Expected | Outcome
    try:
        expected = reference.expect(program, assignment.budget, program.case, weights)
        for each in expected.judged.values():
            each.runs.native()
    except OutOfMemory:
        raise
    except EndedEarly as ended:
        expected = ended.outcome
    return Preparation(
        weights=weights,
        draws_random_numbers=assignment.draws_random_numbers,
        expected=expected,
        notes=tuple(notes),
        reference_notes=tuple(expectations.notes),
    )
