"""The steps of the plan that go to extremes: empty tensors, NaN, launch limits and 2^31 elements."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from warpcheck.engine.baseline import towards
from warpcheck.engine.bases import Bases, Planned, Step
from warpcheck.execution.runner import Runner
from warpcheck.inputs.reach import other_families, tensor_sizes
from warpcheck.inputs.sizes import LARGEST_OFFSET, LAUNCH_LIMIT
from warpcheck.model.budget import ONE_LONG_AXIS
from warpcheck.model.case import Case, Factor
from warpcheck.model.outcome import Status

_HUGE_SECONDS = 10
_PILOT_SHARE = 128
_SETUP_SECONDS = 3


@dataclass
class Extremes:
    runner: Runner
    bases: Bases

    def quick_steps(self) -> list[Step]:
        return [self._empty, self._odd_values]

    def large_steps(self) -> list[Step]:
        return [*(partial(self._launch_limit, name) for name in self.bases.free), self._huge]

    def _empty(self) -> Iterator[Planned]:
        for name, size in self.runner.rules.dims.items():
            case = self.bases.training.resized(**{name: 0})
            if not size.fixed and self.bases.allows(case) and 0 in tensor_sizes(self.runner.rules, case):
                yield self.bases.fresh(case)

    def _odd_values(self) -> Iterator[Planned]:
        for name in self.runner.rules.tensors:
            for family in other_families(self.runner.rules, name, extreme=True):
                yield self.bases.fresh(self.bases.baseline.set(Factor("values", name), family))

    def _launch_limit(self, name: str) -> Iterator[Planned]:
        size = self.runner.rules.dims[name]
        # A size with a stated limit is often a block's size in Triton, and may take hours to compile.
        if self.runner.uses_triton and (size.max or size.among) and not size.promises(LAUNCH_LIMIT):
            return
        # Only an axis whose cost is linear is worth taking this far.
        budget = self.runner.ordinary.at_least(ONE_LONG_AXIS)
        budget = replace(
            budget, seconds=self.runner.large.seconds, may_replicate=self.runner.large.may_replicate
        )
        # The backward pass has grids of its own.
        backward = [(LAUNCH_LIMIT + 1, self.bases.training.grads)] if self.bases.training.grads else []
        for value, grads in [(LAUNCH_LIMIT + 1, ()), (LAUNCH_LIMIT, ()), *backward]:
            dims = towards(self.runner.rules, self.bases.tiny.dims, {name: value})
            planned = self.bases.fresh(replace(self.bases.tiny, dims=dims, grads=grads), budget)
            yield planned
            # A reference that loops over this axis takes seconds, and autograd can take minutes.
            loops = self.runner.last_cost.reference.operations >= LAUNCH_LIMIT
            if self.runner.known_status(*planned) is not Status.PASSED or loops:
                return

    def _huge(self) -> Iterator[Planned]:
        rules, runner = self.runner.rules, self.runner
        # The more that one slice holds, the fewer blocks a kernel needs, and the sooner it ends.
        base = replace(
            self.bases.aligned, grads=(), dtype=min(rules.dtypes, key=lambda name: "16" not in name)
        )
        for name in base.dims if runner.large.may_replicate else ():
            if runner.replicator.axes(name, self.bases.baseline, runner.large) is not None:
                per_slice = max(tensor_sizes(rules, base.resized(**{name: 2**20}))) >> 20
                size = LARGEST_OFFSET // max(per_slice, 1) + 64
                if self._would_end_soon(base.resized(**{name: size // _PILOT_SHARE + 1})):
                    yield self.bases.fresh(base.resized(**{name: size}), runner.large)
                return

    def _would_end_soon(self, pilot: Case) -> bool:
        """Judged from a small share of the huge case. Its first run also pays for plans and memory."""
        replicated = replace(self.runner.large, inputs=self.runner.ordinary.inputs)
        outcome = self.runner.run(pilot, replicated, again=True)
        if outcome.passed and _HUGE_SECONDS / _PILOT_SHARE < self.runner.last_reply.seconds < _SETUP_SECONDS:
            outcome = self.runner.run(pilot, replicated, again=True)
        if outcome.passed and self.runner.last_reply.seconds * _PILOT_SHARE > _HUGE_SECONDS:
            self.runner.expectations.notes[
                "more than 2^31 elements were not tried: that would take too long"
            ] = None
            return False
        return outcome.passed
