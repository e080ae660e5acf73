"""The cases that a problem lists as its own."""

from dataclasses import replace

from warpcheck.engine.phases.base import Phase, Proposal, Series, When
from warpcheck.execution.log import Log
from warpcheck.inputs.reach import elements
from warpcheck.model.budget import ORDINARY
from warpcheck.model.case import Case
from warpcheck.model.trial import Status


def listed_cases(log: Log) -> list[Case]:
    return [
        replace(log.nominal, dims=each.dims, choices={name: at for name, at in each.choices.items() if at})
        for each in log.rules.listed
    ]


def listed_series(log: Log, *, slow: bool) -> list[Series]:
    """A GPU runs them all at once. The emulator takes seconds for a large one, so a short run skips those."""
    is_emulated = log.settings.device == "emulator"
    cases = [
        case
        for case in listed_cases(log)
        if (is_emulated and elements(log.rules, case) > ORDINARY.inputs) == slow
    ]
    return [iter([Proposal(case, log.large, is_exact=True)]) for case in cases]


def account_for_listed(log: Log) -> None:
    """One that the reference or the device cannot take must not pass unsaid."""
    cases = listed_cases(log)
    trials = [trial for case in cases if (trial := log.latest(case, log.large))]
    unsupported = [each.reason for each in trials if each.status is Status.UNSUPPORTED]
    log.problems += [f"this device cannot run a listed case: {reason}" for reason in unsupported[:1]]
    # The other parts of a gate run some of the slow ones.
    if cases and log.settings.parts == 1:
        judged = [trial for trial in trials if trial.judged]
        sampled = sum(bool(trial.sample) for trial in judged)
        reasons = [trial.reason for trial in trials if not trial.judged] or ["the search ended before them"]
        variant = log.nominal.variant and f" with {log.nominal.variant}"
        log.note(
            f"{len(judged)} of the {len(cases)} listed cases{variant} were judged"
            + f", {sampled} of them only in part" * bool(sampled)
            + f"; of the others, {reasons[0]}" * (len(judged) < len(cases))
        )


PHASE = Phase(name="listed", cases=lambda log: listed_series(log, slow=False), when=When.FIRST)
