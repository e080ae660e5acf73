"""The rules of FlashInfer-Bench and SOL-ExecBench: a fixed tolerance, on a few draws of each workload."""

import math
from typing import Any

import torch

from warpcheck.formats.benchmark import Referee, Rejected, on_each
from warpcheck.formats.definitions.calling import unseen_axes
from warpcheck.formats.definitions.definition import Definition, shape_of
from warpcheck.formats.definitions.domains import named_values, plain_values
from warpcheck.formats.definitions.given import Maker, stored_tensor
from warpcheck.formats.definitions.sides import Reference, load_solution
from warpcheck.formats.definitions.solution import Solution
from warpcheck.formats.definitions.workloads import Tolerance, Workload, read_workloads
from warpcheck.formats.float4 import normal_bytes
from warpcheck.formats.inference.placing import OnDevice
from warpcheck.inputs.modules import seed_everything
from warpcheck.inputs.tensors import make_arguments
from warpcheck.model.case import Case
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.parts import tensor
from warpcheck.model.space import Rules, Space
from warpcheck.oracle.outputs import OddOutput, flatten

_SOL_ROUNDS, _FLASHINFER_TRIALS = 10, 3
_FLASHINFER_TOLERANCE, _MATCHED_IN_MOE = 1e-2, 0.95


class WorkloadRule:
    def __init__(self, definition: Definition, solution: Solution, referee: Referee) -> None:
        self._definition, self._solution, self._referee = definition, solution, referee

    def __call__(self) -> None:
        definition = self._definition
        if not (workloads := read_workloads(definition)):
            raise WarpcheckError("the rule needs workloads, and none were found")
        if not self._solution.is_for_sol and (
            definition.op_type == "sampling" or definition.name.startswith("dsa_")
        ):
            raise WarpcheckError("FlashInfer-Bench judges this operator with an evaluator of its own")
        self._reference, self._kernel = Reference(definition), load_solution(definition, self._solution)
        on_each(sorted(workloads, key=self._elements), self._try)

    def _elements(self, workload: Workload) -> int:
        axes = self._definition.resolved(workload.axes)
        return sum(math.prod(shape_of(each, axes)) for each in self._definition.inputs.values())

    def _try(self, workload: Workload) -> None:
        self._referee.afford(lambda: self._elements(workload))
        for seed in range(_SOL_ROUNDS if self._solution.is_for_sol else _FLASHINFER_TRIALS):
            with torch.no_grad():
                self._compare(workload, seed)

    def _compare(self, workload: Workload, seed: int) -> None:
        seed_everything(seed)
        inputs = self._referee.as_reference(lambda: self._inputs(workload, seed))
        expected = self._referee.as_reference(lambda: flatten(self._reference.run(*inputs)))
        try:
            got = flatten(self._referee.as_kernel(lambda: self._kernel(*inputs)))
        except OddOutput as odd:
            raise Rejected(f"{workload.place}: {odd}") from None
        for label, wanted in expected.items():
            if label not in got or (got[label].shape, got[label].dtype) != (wanted.shape, wanted.dtype):
                raise Rejected(f"{workload.place}: the shape or dtype of {label} is not the reference's")
            pair = wanted.float(), got[label].to(wanted.device).float()
            if not (
                _sol_accepts(*pair, workload.tolerance) if self._solution.is_for_sol else self._accepts(*pair)
            ):
                raise Rejected(f"{workload.place}: {label} is outside the tolerance, or not finite")

    def _accepts(self, wanted: torch.Tensor, got: torch.Tensor) -> bool:
        error = (got - wanted).abs()
        wrong = (error > _FLASHINFER_TOLERANCE) & (error / (wanted.abs() + 1e-8) > _FLASHINFER_TOLERANCE)
        is_moe = self._definition.op_type == "moe" or "moe_fp8_block_scale" in self._definition.name
        return bool(got.isfinite().all()) and _matched(wrong) >= (_MATCHED_IN_MOE if is_moe else 1)

    def _inputs(self, workload: Workload, seed: int) -> list[Any]:
        definition, device = self._definition, self._referee.device
        axes = definition.resolved(workload.axes)
        if self._reference.make_inputs and "custom" in workload.kinds.values():
            made = Maker(definition, self._reference.make_inputs).made(
                axes | workload.settings, OnDevice(device.type), seed
            )
        else:
            made = {name: self._input(workload, name, axes, seed) for name in definition.inputs}
        placed = [each.to(device) if torch.is_tensor(each) else each for each in made.values()]
        return [*placed, *(axes[axis] for axis in unseen_axes(definition))]

    def _input(self, workload: Workload, name: str, axes: dict[str, int], seed: int) -> Any:
        if name in workload.scalars:
            return workload.scalars[name]
        if name in workload.stored:
            return stored_tensor(self._definition, workload, name)
        operand = self._definition.inputs[name]
        shape = shape_of(operand, axes)
        if operand.is_float4:
            return normal_bytes((*shape[:-1], shape[-1] // 2))
        named = named_values(name, operand, shape, 0) if self._solution.is_for_sol and shape else None
        domain, transform = named or plain_values(name, operand, self._definition.op_type)
        if domain.kind == "normal" and shape:
            # On the device, since the CPU would spend the rule's time on the large workloads.
            drawn = torch.empty(shape, device=self._referee.device).normal_(*domain.numbers)
            drawn = drawn.clamp_(-2, 2) if operand.dtype.startswith("float8") else drawn
            return (transform(drawn) if transform else drawn).to(getattr(torch, operand.dtype))
        part = tensor(shape, values=domain, dtype=operand.dtype, transform=transform)
        case = Case(dims={}, dtype="float32", seed=seed)
        drawn = make_arguments(Rules(Space(dims={}, inputs={name: part})), case)[name]
        return drawn.item() if operand.shape is None else drawn


def _sol_accepts(wanted: torch.Tensor, got: torch.Tensor, tolerance: Tolerance) -> bool:
    if tolerance.allows_minus_inf:
        kept = ~(wanted.isneginf() & got.isneginf())
        wanted, got = wanted[kept], got[kept]
    if not (wanted.isfinite().all() and got.isfinite().all()) or (wanted.any() and not got.any()):
        return False
    error = (got - wanted).abs()
    wrong = error > tolerance.atol + tolerance.rtol * wanted.abs()
    return _matched(wrong) >= tolerance.matched and not (error > tolerance.cap).any()


def _matched(wrong: torch.Tensor) -> float:
    return 1 - int(wrong.sum()) / max(wrong.numel(), 1)
