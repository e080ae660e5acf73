"""Two files that both call their class `Model`, and the shapes that are listed beside the reference."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from warpcheck.formats.fields import Field
from warpcheck.formats.inference.placing import OnDevice
from warpcheck.formats.pair import Pair
from warpcheck.formats.running import blaming, compiled, new_module
from warpcheck.formats.script import read_script
from warpcheck.inputs.modules import keep_dtypes
from warpcheck.model.errors import BrokenReference


class Models(Pair):
    """Neither class is ever cast: each keeps its weights in the dtypes that it chose, such as fp8."""

    kernel_name = "Model"
    is_for_kernelbench = False

    @cached_property
    def reference(self) -> Callable[..., Any]:
        return keep_dtypes(super().reference)

    @cached_property
    def kernel(self) -> Callable[..., Any]:
        return keep_dtypes(super().kernel)

    @cached_property
    def shapes(self) -> list[dict[str, int]]:
        """Each entry of `SHAPES` in `shapes.py`, by the names of the reference's constants."""
        return [
            {knob: size.count() for key, size in shape.items() if (knob := self._knob(key))}
            for shape in self._listed
        ]

    @cached_property
    def unset(self) -> list[str]:
        """The keys that the shapes vary and we cannot set, such as a float."""
        keys = dict.fromkeys(key for shape in self._listed for key in shape if not self._knob(key))
        given = self.recipe.run({}, OnDevice("cpu"), with_inputs=False).constants if keys else {}
        usual = {key: given[name] for key in keys for name in (key.upper(), key) if name in given}
        return [key for key in usual if any(key in s and s[key].value != usual[key] for s in self._listed)]

    def _knob(self, key: str) -> str | None:
        knobs = {str(knob.constant): name for name, knob in self.recipe.knobs.items()}
        return knobs.get(key) or knobs.get(key.upper())

    @cached_property
    def _listed(self) -> list[dict[str, Field]]:
        file = self.script.path.with_name("shapes.py")
        if not file.is_file():
            return []
        script, names = read_script(file, None, BrokenReference), vars(new_module(file))
        with blaming(BrokenReference, file):
            if script.syntax_error is not None:
                raise script.syntax_error
            exec(compiled(script.statements, file), names)
        return [shape.named_entries() for shape in Field(names, str(file)).get("SHAPES").items()]
