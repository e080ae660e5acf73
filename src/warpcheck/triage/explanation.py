"""Explains a reduced failure: what to blame, and what makes it pass. Each claim cites a trial in the log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpcheck.inputs.reach import gradable
from warpcheck.model.case import Case, Factor
from warpcheck.model.identity import SEEN_IN_BULK, trigger_of
from warpcheck.model.trial import Status, Trial
from warpcheck.model.vocabulary import Kind, Trigger
from warpcheck.triage import wording
from warpcheck.triage.experiments import Experiments, is_clear
from warpcheck.triage.reduction import Reduced

_SIGNS_OF_A_RACE = {Kind.MISMATCH, Kind.GRADIENT, Kind.NON_FINITE, Kind.UNINITIALIZED}


@dataclass(frozen=True)
class Explanation:
    blamed: tuple[Factor, ...]
    triggers: tuple[Trigger, ...]
    passes_when: dict[str, Trial]
    """Each claim, with the trial that passed."""
    is_race: bool


def explain(experiments: Experiments, reduced: Reduced) -> Explanation:
    trial, rules = reduced.trial, experiments.rules
    case, kind = trial.case, trial.kind
    assert kind is not None
    tied = tied_sizes(experiments, case, reduced.needed)
    # Sizes that hold each other in place are blamed together, unless another one is the cause by itself.
    is_one_free = any(factor.group == "dims" and factor not in tied for factor in reduced.needed)
    blamed = tuple(factor for factor in reduced.needed if not (is_one_free and factor in tied))
    if kind in SEEN_IN_BULK:
        blamed, tied = tuple(factor for factor in blamed if factor.group != "dims"), []
    changes = [experiments.nearest_reset(case, factor) for factor in blamed if factor not in tied]
    changes += [experiments.reset(case, tied)] if tied and not is_one_free else []
    passing = {wording.passes_when(rules, case, change): experiments.run(change) for change in changes}
    triggers = {trigger_of(case, factor, kind) for factor in blamed}
    if (control := _with_every_gradient(experiments, reduced)) is not None:
        passing["every input requires a gradient"] = control
        triggers.add(Trigger.CONFIG)
    if (in_reverse := _in_reverse(experiments, trial)) is not None:
        passing["warps and blocks run in reverse order"] = in_reverse
        triggers.add(Trigger.SCHEDULE)
    return Explanation(
        blamed,
        tuple(trigger for trigger in Trigger if trigger in triggers),
        {claim: control for claim, control in passing.items() if control is not None and control.passed},
        is_race=in_reverse is not None,
    )


def tied_sizes(experiments: Experiments, case: Case, factors: Sequence[Factor]) -> list[Factor]:
    """Those that the space or the reference does not let go back to the baseline's value by themselves."""

    def is_tied(factor: Factor) -> bool:
        change = experiments.nearest_reset(case, factor)
        if change == case:
            return True
        control, is_partial = experiments.run(change), change != experiments.reset(case, [factor])
        return control is not None and (
            control.status is Status.REJECTED or (is_partial and control.failed_badly)
        )

    return [factor for factor in factors if factor.group == "dims" and is_tied(factor)]


def _with_every_gradient(experiments: Experiments, reduced: Reduced) -> Trial | None:
    """A trial that passes, where the fault lies in the code for leaving some gradients out."""
    case, every = reduced.trial.case, gradable(experiments.rules)
    if Factor("grads") not in reduced.needed or case.grads == every or not is_clear(reduced.trial):
        return None
    control = experiments.run(replace(case, grads=every))
    experiments.log.mark_examined(control)
    return control if control is not None and control.passed else None


def _in_reverse(experiments: Experiments, trial: Trial) -> Trial | None:
    """A race can go wrong in the usual order too, and would then be taken for a fault of size."""
    could_be_race = trial.kind in _SIGNS_OF_A_RACE and is_clear(trial) and not trial.case.probe
    if experiments.log.settings.device != "emulator" or not could_be_race:
        return None
    # An even seed makes the probe reverse the order.
    case = replace(trial.case, seed=trial.case.seed // 2 * 2)
    control = experiments.run(replace(case, probe="warp-order"))
    experiments.log.mark_examined(control)
    return control if control is not None and control.passed and experiments.fails(case) else None
