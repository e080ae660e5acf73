"""Turns a case into a call: its arguments, and the weights that it sets in the reference's module."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from warpcheck.inputs import sentinels
from warpcheck.inputs.families import is_example
from warpcheck.inputs.matching import STATISTICS
from warpcheck.inputs.modules import buffers_of, copy_of, instantiate, model_notes, named_weights
from warpcheck.inputs.pieces import pieces_of
from warpcheck.inputs.reach import domain_of, has_tiny_size, is_extreme
from warpcheck.inputs.tensors import Call, Piece, layout_of, make_arguments
from warpcheck.inputs.weights import vary_weights
from warpcheck.model.budget import Budget
from warpcheck.model.case import ABSENT, INITIAL, Case
from warpcheck.model.program import Program
from warpcheck.model.space import Rules
from warpcheck.model.target import no_reference
from warpcheck.oracle.consent import Consent, NotHandled, Run
from warpcheck.oracle.outputs import Outputs, in_computable_dtype
from warpcheck.oracle.watch import AllocationLimit

_LEAST_SCALE = 0.05


class Calls:
    def __init__(
        self, reference: Callable[..., Any], rules: Rules, notes: dict[str, None], large_on: torch.device
    ) -> None:
        """It adds to `notes` what it learns of the module. `large_on` is where large references run."""
        self._large_on = large_on
        self._reference, self._rules, self._notes = reference, rules, notes
        self._consent = Consent(rules)
        self._saved_tensors: dict[str, Outputs] = {}
        self._built: dict[str, Callable[..., Any]] = {}

    def use_tensors(self, case: Case, tensors: Outputs) -> None:
        """From now on `case` gets these, in place of newly made ones."""
        self._saved_tensors[_recipe(case)] = tensors

    def has_saved_tensors(self, program: Program) -> bool:
        cases = (program.case, *program.others) if self._saved_tensors else ()
        return any(_recipe(case) in self._saved_tensors for case in cases)

    def new_model(self, case: Case) -> Callable[..., Any]:
        return instantiate(self._reference, *self._rules.init_arguments(case))

    def model(self, case: Case, budget: Budget) -> Callable[..., Any]:
        """The reference as constructed. It is shared between cases, so never call or change it."""
        init = self._rules.init_arguments(case)
        if repr(init) not in self._built:
            with AllocationLimit(budget.weights):
                built = self.new_model(case)
            self._built = dict(list(self._built.items())[-1:]) | {repr(init): built}
            self._notes |= dict.fromkeys(model_notes(built))
        return self._built[repr(init)]

    def make(self, case: Case, budget: Budget, varied: frozenset[str], run: Run) -> Call:
        """`varied` are the weights that the call sets. `run` asks the reference about a sentinel."""
        model = self.model(case, budget)
        buffers = buffers_of(model) if varied else {}
        if has_tiny_size(self._rules, case, 2):
            # A mask or a table may then be all ones or zeros, and look like a buffer that is loaded.
            varied = frozenset(n for n in varied if n not in buffers or n.endswith(STATISTICS))
        initial = {n: w.detach() for n, w in named_weights(model).items() if n in varied}
        weights = initial if case.weights == INITIAL else vary_weights(initial, case.weights, case.seed)
        # A buffer of ones is a scale or a spread, which is never negative.
        scales = (n for n in buffers.keys() & weights.keys() if bool((initial[n] == 1).all()))
        weights |= {name: weights[name].abs().clamp(min=_LEAST_SCALE) for name in scales}
        saved = self._saved_tensors.get(_recipe(case), {})
        has_sentinels = bool(sentinels.WORDS.keys() & case.values.values())
        has_pieces = case.probe in self._rules.properties
        # Those two are worked out from the arguments, on the CPU.
        large_on = torch.device("cpu") if has_sentinels or has_pieces else self._large_on
        call = Call(
            case=case,
            init=self._rules.init_arguments(case),
            arguments=make_arguments(self._rules, case, large_on),
            layouts={name: layout_of(self._rules, case, name) for name in self._rules.tensors},
            signature=self._rules.signature,
            weights={name: _same_kind_or(saved.get(f"weights.{name}"), w) for name, w in weights.items()},
        )
        if has_sentinels:
            if self._reference is no_reference:
                raise NotHandled("only a reference can show that such values are ordinary input")
            call = self._consent.with_sentinels(call, run)
        # An example may hold other values by now, or on this device.
        given = {name for name, family in case.values.items() if is_example(family)}
        allowed = {
            n: t for n, t in saved.items() if n in given or self._still_allows(n, t, call.arguments.get(n))
        }
        arguments = {n: _same_kind_or(allowed.get(n), made) for n, made in call.arguments.items()}
        pieces = self._pieces(case, arguments) if has_pieces else ()
        return replace(call, arguments=arguments, pieces=pieces)

    def _pieces(self, case: Case, arguments: dict[str, Any]) -> tuple[Piece, ...]:
        families = {name: family for name, family in case.values.items() if family != ABSENT}
        is_odd = (sentinels.WORDS.keys() & families.values()) or any(
            is_extreme(domain_of(self._rules, name), family) for name, family in families.items()
        )
        # The bound is the whole call's. With hard values, a part may well be rounded far worse.
        is_hard = any(domain_of(self._rules, name).is_unbounded for name in families)
        if is_odd or (is_hard and not self._rules.properties[str(case.probe)].exact):
            raise NotHandled("the property is not checked on such values")
        if not (pieces := pieces_of(self._rules, case, arguments)):
            raise NotHandled("the case has no parts that the space allows")
        return pieces

    def _still_allows(self, name: str, saved: torch.Tensor, made: Any) -> bool:
        """The space may have narrowed since. Only the same recipe's values are sure to fit a domain."""
        part = self._rules.tensors.get(name)
        if part is None or (part.values.is_unbounded and not (part.transform or part.values.has_structure)):
            return True
        return _same_kind_or(saved, made) is saved and torch.allclose(
            in_computable_dtype(saved), in_computable_dtype(made), rtol=1e-2, equal_nan=True
        )


@dataclass(frozen=True)
class Copies:
    """Gives a new instance of a case's reference each time that it is called."""

    calls: Calls
    case: Case
    budget: Budget

    def __call__(self) -> Callable[..., Any]:
        return copy_of(self._built, lambda: self.calls.new_model(self.case))

    def __reduce__(self) -> tuple[Any, ...]:
        return Copies, (self.calls, self.case, self.budget)

    @cached_property
    def _built(self) -> Callable[..., Any]:
        return self.calls.model(self.case, self.budget)


def _recipe(case: Case) -> str:
    return replace(case, probe=None, earlier=None).key


def _same_kind_or(saved: torch.Tensor | None, made: Any) -> Any:
    fits = saved is not None and isinstance(made, torch.Tensor)
    return (
        saved
        if fits and saved is not None and (saved.shape, saved.dtype) == (made.shape, made.dtype)
        else made
    )
