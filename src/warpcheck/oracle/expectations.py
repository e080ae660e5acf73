"""Works out what the reference makes of a call."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from warpcheck.inputs.drawing import USUAL
from warpcheck.inputs.layouts import CONTIGUOUS
from warpcheck.inputs.modules import buffers_of, move, named_weights
from warpcheck.inputs.randomness import draws_random_numbers
from warpcheck.inputs.reach import has_tiny_size, reach_of
from warpcheck.inputs.strategies import MOST_ELEMENTS
from warpcheck.inputs.tensors import Call, is_float8, make_arguments, torch_dtype
from warpcheck.inputs.weights import is_near_zero
from warpcheck.model.budget import Budget, Cost
from warpcheck.model.case import ABSENT, INITIAL, Case
from warpcheck.model.space import Rules
from warpcheck.model.target import Target
from warpcheck.model.vocabulary import Precision, Reach
from warpcheck.oracle.arithmetic import Arithmetic
from warpcheck.oracle.buffers import changed_buffers
from warpcheck.oracle.calls import Calls, Copies
from warpcheck.oracle.exhaustion import raise_if_out_of_memory
from warpcheck.oracle.outputs import Outputs, flatten, is_inexact
from warpcheck.oracle.precision import HALF_UNITS, U32, U64, unit_roundoff
from warpcheck.oracle.reference import ReferenceRuns, Weights
from warpcheck.oracle.watch import TooCostly, bounded_memory

# Below this, one CPU core is quicker than the GPU's launches.
ELEMENTS_FOR_GPU = 2**19
_WORK_FOR_CPU = 2**27
_OUTPUTS_PER_INPUT = 4
_CPU, _GPU = torch.device("cpu"), torch.device("cuda")


class NeedsGpu(BaseException):
    """Not an `Exception`, so that nothing takes it for the reference's own."""


@dataclass(frozen=True)
class Expectation:
    call: Call
    runs: ReferenceRuns
    arithmetic: Arithmetic
    cost: Budget
    has_empty_weight: bool
    has_zero_gate: bool
    has_reference: bool


class Expectations:
    def __init__(
        self,
        target: Target,
        rules: Rules,
        file: Path,
        precision: Precision,
        has_gpu: bool,
        optional_gradients: frozenset[str] = frozenset(),
    ) -> None:
        self.target, self.rules, self.file = target, rules, file
        self.optional_gradients = optional_gradients
        """The arguments for which the kernel may give no gradient at all."""
        self.notes: dict[str, None] = {}
        self.draws_random_numbers = False
        self.calls = Calls(target.reference, rules, self.notes, _GPU if has_gpu else _CPU)
        self._precision, self._has_gpu = precision, has_gpu
        self.needs_gpu = False
        self.may_use_gpu = True
        """An assistant that runs no kernel is not worth a CUDA context."""
        self._forms_accepted: set[str] = set()
        self._smooth_forms: set[str] = set()
        self.may_hold_results = frozenset(name for name, part in rules.tensors.items() if not part.scratch)
        self._labels = frozenset(
            name for name, part in rules.tensors.items() if part.values.is_discrete or part.transform
        )
        self._log_gates = frozenset(n for n, part in rules.tensors.items() if part.values.kind == "log_gate")

    @property
    def shared(self) -> tuple[object, ...]:
        """What every `Expectation` refers to, and does not take along to another process."""
        return self.calls, self._smooth_forms

    def call(self, case: Case, budget: Budget, varied: frozenset[str] = frozenset()) -> Call:
        """`varied` are the weights that the call sets."""
        return self.calls.make(case, budget, varied, lambda call: self.expect(call, budget).runs)

    def expect(
        self, call: Call, budget: Budget, shared: Weights | None = None, *, lazy: bool = False
    ) -> Expectation:
        """Raises `TooCostly`, or whatever the reference raises.

        If `lazy`, a native run that is all but sure to succeed is left for the caller to ask for.
        """
        built = self.calls.model(call.case, budget)
        inputs = sum(value.numel() for value in call.arguments.values() if isinstance(value, torch.Tensor))
        sizes = [weight.numel() for weight in named_weights(built).values()]
        weights = sum(sizes)
        if weights > budget.weights:
            raise TooCostly
        # Whether a layout can be viewed in another shape hangs on the sizes.
        lazy &= set(call.layouts.values()) <= {CONTIGUOUS}
        # While the run lasts, nothing watches the worker's memory, or limits ours.
        lazy &= inputs + weights <= MOST_ELEMENTS
        form = repr((call.case.dtype, call.case.choices, call.case.grads))

        def run_once(device: torch.device) -> tuple[ReferenceRuns, bool]:
            if device is _GPU and not self.may_use_gpu:
                raise NeedsGpu
            runs = self._runs(call, budget, shared or Weights(), device)
            promised = call.case.dtype in self.rules.dtypes
            limit = budget.reference
            if device is _CPU and self._has_gpu:
                limit = replace(limit, elements=min(limit.elements, _WORK_FOR_CPU))

            def start() -> None:
                runs.start(limit, dtype_is_promised=promised)
                if not (lazy and device is _CPU and form in self._forms_accepted):
                    written = set(runs.written)
                    runs.native()
                    # The kernel must be told beforehand what it may overwrite.
                    if runs.written == written:
                        self._forms_accepted.add(form)

            with bounded_memory(inputs + weights) if device is _CPU else nullcontext():
                return runs, draws_random_numbers(start)

        # A function that called itself would be a cycle, and keep the call's tensors until a collection.
        def run_on(device: torch.device) -> ReferenceRuns:
            runs, draws = run_once(device)
            if draws and not self.draws_random_numbers:
                self.draws_random_numbers = True
                self.notes["the reference draws random numbers; both sides get the same ones"] = None
                runs, _ = run_once(device)
            return runs

        on_gpu = self._has_gpu and (self.needs_gpu or inputs + weights > ELEMENTS_FOR_GPU)
        try:
            runs = run_on(_GPU if on_gpu else _CPU)
        except TooCostly:
            # Small inputs may still make for more work than a CPU should be given.
            if on_gpu or not self._has_gpu or budget.reference.elements <= _WORK_FOR_CPU:
                raise
            runs = run_on(_GPU)
        except Exception as error:
            if on_gpu or not self._has_gpu or not any(word in str(error).lower() for word in ("cuda", "cpu")):
                raise
            # The reference names its device, or uses an operation that only the GPU has.
            runs, self.needs_gpu = run_on(_GPU), True
        if runs.wide is not torch.float64:
            self.notes["where the reference does not run in float64, float32 stands in"] = None
        # Judging keeps a dozen copies of the output, which may be far larger than the inputs.
        as_inputs = sum(out.numel() for out in runs.truth.values()) // _OUTPUTS_PER_INPUT
        if as_inputs > max(inputs, budget.inputs):
            raise TooCostly
        inputs = max(inputs, as_inputs)
        spent = Cost(runs.watch.operations, runs.watch.elements)
        cost = Budget(inputs=inputs, weights=weights, reference=spent)
        call = replace(call, upstream=runs.upstream)
        has_zero_gate = call.case.weights == INITIAL and _has_zero_gate(built)
        arithmetic = self._arithmetic(call, built, runs)
        return Expectation(call, runs, arithmetic, cost, 0 in sizes, has_zero_gate, self.target.has_reference)

    def on_pieces(self, whole: Expectation, budget: Budget) -> list[Outputs]:
        """What the reference gives on each of them. Raises whatever it raises."""
        results, called = [], None
        for piece in whole.call.pieces:
            call = whole.call.of_piece(piece)
            runs = self._runs(call, budget, Weights(), whole.runs.device)
            runs.wide, runs.results_in_place = whole.runs.wide, whole.runs.results_in_place
            called, outputs = runs.on_piece(piece, called)
            results.append(outputs)
        return results

    def glance(self, call: Call, budget: Budget) -> Outputs:
        """One native run on the CPU, and no more. Raises `TooCostly`, or whatever the reference raises."""
        built = self.calls.model(call.case, budget)
        given = (*call.arguments.values(), *named_weights(built).values())
        with bounded_memory(sum(each.numel() for each in given if torch.is_tensor(each))):
            return self._runs(call, budget, Weights(), _CPU).glance(budget.reference)

    def keeps_state(self, case: Case, budget: Budget) -> bool:
        """Whether a call depends on an earlier one, buffers aside, or overwrites its result."""
        if not isinstance(self.calls.model(case, budget), nn.Module) or self.draws_random_numbers:
            return False
        device = _GPU if self.needs_gpu else _CPU

        def in_turn(*seeds: int) -> list[Outputs]:
            model = self.calls.new_model(case)
            move(model, device, torch_dtype(case.dtype))
            calls = (make_arguments(self.rules, replace(case, seed=seed)) for seed in seeds)
            results, initial = [], {name: each.clone() for name, each in buffers_of(model).items()}
            with torch.no_grad():
                for made in calls:
                    placed = {name: v.to(device) if torch.is_tensor(v) else v for name, v in made.items()}
                    results.append(flatten(self.rules.signature.call(model, placed)))
                    for name in changed_buffers(model, initial):
                        buffers_of(model)[name].data = initial[name].clone()
            return results

        try:
            one, other = case.seed, case.seed + 1
            torch.testing.assert_close(in_turn(one, other), in_turn(other, one)[::-1], equal_nan=True)
        except AssertionError:
            return True
        except Exception as error:
            raise_if_out_of_memory(error)
        return False

    def _runs(self, call: Call, budget: Budget, shared: Weights, device: torch.device) -> ReferenceRuns:
        return ReferenceRuns(
            no_grad_outputs=self.target.no_grad_outputs,
            new_model=Copies(self.calls, call.case, budget),
            call=call,
            labels=self._labels,
            log_gates=self._log_gates,
            shared=shared,
            may_hold_results=self.may_hold_results,
            device=device,
            fix_randomness=self.draws_random_numbers,
            smooth_forms=self._smooth_forms,
        )

    def _coarser_promise(self, dtype: str) -> torch.dtype | None:
        promised = [torch_dtype(name) for name in self.rules.dtypes]
        coarser = torch.float32 if torch.float32 in promised else max(promised, key=unit_roundoff)
        is_finer = unit_roundoff(torch_dtype(dtype)) < unit_roundoff(coarser)
        return coarser if is_finer and dtype not in self.rules.dtypes else None

    def _arithmetic(self, call: Call, model: Callable[..., Any], runs: ReferenceRuns) -> Arithmetic:
        inputs = [value for value in call.arguments.values() if isinstance(value, torch.Tensor)]
        rtol, atol = self.target.rtol, self.target.atol
        return replace(
            arithmetic_of(inputs, named_weights(model), torch_dtype(call.case.dtype), runs, self._precision),
            may_compute_copies=has_tiny_size(self.rules, call.case, 1)
            or bool(call.state.keys() - runs.compared_buffers),
            promised_dtype=self._coarser_promise(call.case.dtype),
            has_usual_values=set(call.case.values.values()) <= {USUAL, ABSENT}
            and call.case.weights == INITIAL,
            tolerance=None if rtol is None or atol is None else (rtol, atol),
            is_declared=rtol is None or reach_of(self.rules, call.case) is Reach.DECLARED,
        )


def arithmetic_of(
    inputs: Sequence[torch.Tensor],
    weights: Mapping[str, torch.Tensor],
    dtype: torch.dtype,
    runs: ReferenceRuns,
    precision: Precision,
) -> Arithmetic:
    """As far as one call shows it. `dtype` is the one that the kernel works in, and that its weights get."""
    units = [unit_roundoff(value.dtype) for value in inputs if is_inexact(value)]
    if weights or not units:
        units.append(unit_roundoff(dtype))
    if runs.watch.contracts and any(is_float8(each.dtype) for each in (*inputs, *weights.values())):
        # Hopper's tensor cores keep about 14 bits of a sum of such products.
        units.append(HALF_UNITS[Precision.TF32])
    is_double = max(units) == U64 and runs.wide is torch.float64 and not runs.watch.promoted
    shapes = [tensor.shape for tensor in (*inputs, *weights.values(), *runs.truth.values())]
    longest_axis = max((size for shape in shapes for size in shape), default=1)
    may_use_float16 = dtype is torch.float16 or precision is Precision.HALF
    return Arithmetic(
        unit=U64 if is_double and not _has_rounded_constants(weights) else U32,
        half_unit=max(max(units) if max(units) > U32 else 0, HALF_UNITS[precision]),
        longest_axis=longest_axis,
        recurrence=min(runs.watch.steps, longest_axis) if runs.watch.steps > 1 else 0,
        smallest_operand=torch.finfo(torch.float16).smallest_normal if may_use_float16 else 0,
        may_round_inputs=HALF_UNITS[precision] > max(units),
    )


def _has_zero_gate(model: Callable[..., Any]) -> bool:
    """A bias of zeros hides nothing, and most norms have one. Any other weight may multiply a branch."""
    weights = model.named_parameters() if isinstance(model, nn.Module) else ()
    gates = (weight for name, weight in weights if "bias" not in name.rpartition(".")[2])
    dense = (gate for gate in gates if gate.layout is torch.strided and gate.numel() and gate.itemsize > 1)
    return any(map(is_near_zero, dense))


def _has_rounded_constants(weights: Mapping[str, torch.Tensor]) -> bool:
    """A float32 buffer such as 1/3 is off by float32's roundoff from what a float64 kernel computes."""
    return any(
        weight.dtype is torch.float32 and not torch.equal(weight.bfloat16().float(), weight)
        for weight in weights.values()
        if not isinstance(weight, nn.Parameter)
    )
