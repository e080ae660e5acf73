"""GPU MODE's rule: the task's own `check_implementation`, on each of its tests and benchmarks."""

from contextlib import suppress

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from warpcheck.formats.benchmark import Referee, Rejected, TooLarge, on_each
from warpcheck.formats.inference.placing import OnDevice
from warpcheck.formats.tasks.modules import Modules
from warpcheck.formats.tasks.plain_data import plain, restored
from warpcheck.formats.tasks.space import Arguments, size_of
from warpcheck.formats.tasks.task import Task
from warpcheck.inputs.modules import seed_everything
from warpcheck.model.errors import WarpcheckError

_SEED, _LONGEST_REASON = 42, 300


def apply_rule(task: Task, modules: Modules, referee: Referee) -> None:
    generate, check = modules.function("generate_input"), modules.function("check_implementation")
    kernel = modules.custom_kernel()

    def elements(case: Arguments) -> int:
        # Inputs that depend on values cannot be made without them.
        with suppress(Exception), OnDevice("meta"):
            return sum(each.numel() for each in tree_leaves(plain(generate(**case))) if torch.is_tensor(each))
        return size_of(case)

    def attempt(case: Arguments) -> None:
        referee.afford(lambda: elements(case))
        data = referee.as_reference(lambda: generate(**case))
        copied = referee.as_reference(lambda: restored(tree_map_only(torch.Tensor, torch.clone, plain(data))))
        output = referee.as_kernel(lambda: kernel(copied))
        try:
            verdict = referee.as_reference(lambda: check(data, output))
        except TooLarge:
            raise
        except WarpcheckError as error:
            # If the reference runs by itself, it is the output that the check cannot take.
            referee.as_reference(lambda: modules.function("ref_kernel")(data))
            verdict = False, str(error)
        # Older checks give only their complaint.
        passes, reason = verdict if isinstance(verdict, tuple) else (not verdict, verdict)
        if not passes:
            raise Rejected(f"{case}: {str(reason)[:_LONGEST_REASON]}")

    seed_everything(_SEED)
    on_each(sorted(task.cases, key=size_of), attempt)
