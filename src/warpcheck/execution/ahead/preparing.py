"""An assistant's work on one order."""

from dataclasses import replace

from warpcheck.execution.ahead.orders import Order
from warpcheck.execution.comparison import Comparison
from warpcheck.execution.preparation import Preparation
from warpcheck.execution.reference_side import EndedEarly, OutOfMemory, ReferenceSide
from warpcheck.model.probes.registry import program_of
from warpcheck.model.program import Program
from warpcheck.model.trial import Outcome
from warpcheck.oracle.expectations import Expectations
from warpcheck.oracle.following import Expected


def prepare(order: Order, expectations: Expectations, comparison: Comparison) -> Preparation | None:
    """None where the searcher had better do it all."""
    program = program_of(expectations.rules, order.case)
    expectations.draws_random_numbers = order.draws_random_numbers
    try:
        prepared = _by_the_reference(program, order, expectations)
    except Exception:
        return None
    if expectations.draws_random_numbers != order.draws_random_numbers:
        return None
    if not order.runs_kernel or program.worker == "sanitizer" or isinstance(prepared.expected, Outcome):
        return prepared
    reply, outcome = comparison.rehearse(program, order.budget, prepared.expected)
    return replace(prepared, reply=reply, outcome=outcome)


def _by_the_reference(program: Program, order: Order, expectations: Expectations) -> Preparation:
    # The search may never come to the earlier orders, and must not get their notes.
    expectations.notes.clear()
    notes: list[str] = []
    reference = ReferenceSide(expectations, notes.append)
    weights = {case.key: order.weights for case in reference.cases_about_weights(program, order.budget)}
    expected: Expected | Outcome
    try:
        expected = reference.expect(program, order.budget, program.case, weights)
        for each in expected.judged.values():
            each.runs.native()
    except OutOfMemory:
        raise
    except EndedEarly as ended:
        expected = ended.outcome
    return Preparation(
        weights=weights,
        draws_random_numbers=order.draws_random_numbers,
        expected=expected,
        notes=tuple(notes),
        reference_notes=tuple(expectations.notes),
    )
