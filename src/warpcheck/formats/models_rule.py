"""kernelbench.com's rule: with the reference's `state_dict`, `allclose` on three draws of each shape."""

from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from warpcheck.formats.benchmark import Referee, Rejected, on_each
from warpcheck.formats.fields import Field, read_yaml
from warpcheck.formats.inference.placing import OnDevice
from warpcheck.formats.models import Models
from warpcheck.formats.pair_rule import all_close, input_elements
from warpcheck.formats.running import text_of
from warpcheck.model.errors import WarpcheckError

_SEEDS = (42, 123, 456)
_BY_ITEMSIZE = {1: 0.1, 2: 1e-2}
_TOLERANCE = 1e-4


class SiteRule:
    def __init__(self, models: Models, referee: Referee) -> None:
        self._models, self._referee = models, referee
        file: Path = models.script.path.with_name("problem.yaml")
        self._problem = read_yaml(file) if file.is_file() else Field({}, str(file))
        self._has_several = False

    def __call__(self) -> None:
        text = self._models.kernel_script().text
        for words in self._problem.get("forbidden", []).texts():
            if words in text:
                raise Rejected(f"it uses {words}, which the problem forbids")
        self._kernel = self._models.kernel
        check = text_of(self._models.script.path.with_name("check.py"))
        if check and "check_correctness(" not in check:
            raise WarpcheckError("the problem's check.py judges the outputs in its own way")
        with torch.no_grad():
            on_each(self._models.shapes or [{}], self._try)
        if unset := self._models.unset:
            raise WarpcheckError(f"it passes with the reference's `{unset[0]}`, and the shapes list others")
        if self._has_several:
            raise WarpcheckError(
                "its floats pass, and the problem's check.py judges its indices in its own way"
            )

    def _try(self, sizes: dict[str, int]) -> None:
        referee, run, device = self._referee, self._models.recipe.run, self._referee.device
        args, kwargs = run(sizes, OnDevice("cpu"), with_inputs=False).init_arguments

        def tensors() -> list[Any]:
            with OnDevice("meta"):
                weights = self._models.reference(*args, **kwargs).state_dict().values()
            return [*weights, *run(sizes, OnDevice("meta")).inputs]

        referee.afford(lambda: input_elements(tensors))
        reference = referee.as_reference(lambda: self._models.reference(*args, **kwargs).to(device).eval())
        kernel = referee.as_kernel(lambda: self._kernel(*args, **kwargs).to(device).eval())
        referee.as_kernel(lambda: kernel.load_state_dict(reference.state_dict(), strict=True))

        def compare(seed: int) -> None:
            made = referee.as_reference(lambda: run(sizes, OnDevice(device.type), seed=seed))
            inputs = made.arguments(made.inputs)
            expected = tree_leaves(referee.as_reference(lambda: reference(*inputs)))
            got = tree_leaves(referee.as_kernel(lambda: kernel(*inputs)))
            if len(got) != len(expected) or not all(map(self._accepts, expected, got, [len(got)] * len(got))):
                raise Rejected(f"{sizes}: an output differs from the reference's at seed {seed}")

        for seed in _SEEDS:
            compare(seed)

    def _accepts(self, wanted: torch.Tensor, got: object, outputs: int) -> bool:
        if not isinstance(got, torch.Tensor) or (got.shape, got.device) != (wanted.shape, wanted.device):
            return False
        if not wanted.is_floating_point():
            self._has_several |= outputs > 1
            return outputs > 1 or torch.equal(wanted, got)
        usual = _BY_ITEMSIZE.get(wanted.itemsize, _TOLERANCE)
        table, name = self._problem.get("tolerance", {}), str(wanted.dtype)
        stated = table.get(name if name in table.entries() else name.removeprefix("torch."), usual)
        both = (
            [stated.get(key, 0) for key in ("atol", "rtol")] if type(stated.value) is dict else [stated] * 2
        )
        return bool(got.float().isfinite().all()) and all_close(
            wanted.float(), got.float(), *map(_number, both)
        )


def _number(field: Field) -> float:
    """YAML reads `1e-3` as text."""
    try:
        return float(field.value)
    except (TypeError, ValueError):
        return field.number()
