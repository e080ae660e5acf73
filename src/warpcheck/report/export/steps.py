"""The steps of a script, as lines: what `workers.bench` does to a call, and the checks after it."""

import math
import textwrap
from collections.abc import Sequence

import torch

from warpcheck.inputs.call import Call
from warpcheck.inputs.layouts import CONTIGUOUS, placement
from warpcheck.model.case import UPSTREAM, WEIGHTS
from warpcheck.model.vocabulary import Kind
from warpcheck.oracle.outputs import gradient_label, is_gradient
from warpcheck.report.export.kernel import attribute
from warpcheck.report.export.literals import Literals
from warpcheck.report.export.scene import Expected, Scene

_ELEMENTS_CHECKED_AT_ONCE = 2**24


def block(opening: str, lines: list[str], closing: str = "") -> str:
    return "\n".join(
        [opening, *(textwrap.indent(line, "    ") for line in lines), *[closing] * bool(closing)]
    )


class Steps:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.literals = scene, Literals()
        self._watches_inputs = scene.finding.kind is Kind.INPUT_MODIFIED or (
            scene.finding.kind is Kind.OUT_OF_BOUNDS and scene.replication is None
        )

    def model(self, call: Call, name: str = "model") -> list[str]:
        return self.scene.kernel.construction(name, call, self.literals)

    def inputs(self, call: Call, name: str = "inputs") -> str:
        entries, replication = [], self.scene.replication
        for key, value in call.arguments.items():
            if replication is not None and key in replication.axes:
                text = f"repeat({self.literals.tensor(value)}, {replication.axes[key]}, {replication.size})"
            elif isinstance(value, torch.Tensor):
                text = self._placed(value, call.layouts.get(key, CONTIGUOUS))
                text += ".requires_grad_()" * (key in call.case.grads)
            else:
                text = self.literals.value(value, f"`{key}`")
            entries.append(f"{key!r}: {text},")
        return block(f"{name} = {{", entries, "}")

    def upstream(self, call: Call) -> list[str]:
        layout, expected = call.case.layouts.get(UPSTREAM, CONTIGUOUS), self.scene.expected
        placed = [
            self._placed(each.to(expected[label].dtype), layout) + ","
            for label, each in call.upstream.items()
        ]
        return [block("upstream = [", placed, "]")] if placed else []

    def forward(self, call: Call, inputs: str, model: str = "model") -> str:
        if overwritten := sorted(self.scene.writable & set(call.case.grads) & call.arguments.keys()):
            each = f"overwritable(value) if name in {overwritten} else value"
            return f"{model}(*({each} for name, value in {inputs}.items()))"
        return f"{model}(*{inputs}.values())"

    def run(
        self,
        call: Call,
        inputs: str = "inputs",
        model: str = "model",
        passes: int = 1,
        before_backward: Sequence[str] = (),
    ) -> list[str]:
        return [*self.upstream(call), *self.run_again(call, inputs, model, passes, before_backward)]

    def run_again(
        self,
        call: Call,
        inputs: str = "inputs",
        model: str = "model",
        passes: int = 1,
        before_backward: Sequence[str] = (),
    ) -> list[str]:
        """Leaves the results in `out` and `grads`. No copy from the CPU makes it wait for the stream."""
        watches, lines = self._watches_inputs and call is self.scene.call, []
        if watches:
            watched = [
                f"{name!r}: {inputs}[{name!r}]"
                for name, value in call.arguments.items()
                if isinstance(value, torch.Tensor) and name not in self.scene.writable
            ]
            watched += [
                f"{name!r}: {held}" for name, held in self._parameters(call, model).items()
                if name not in self.scene.writable
            ]  # fmt: skip
            if self.scene.finding.case.grads and UPSTREAM not in self.scene.writable:
                watched += [f"'upstream[{place}]': upstream[{place}]" for place in range(len(call.upstream))]
            lines += [
                f"watched = {{{', '.join(watched)}}}",
                "before = {name: memory(tensor) for name, tensor in watched.items()}",
            ]
        forward = f"out = {self.forward(call, inputs, model)}"
        if call.case.grads and WEIGHTS not in call.case.grads and self._parameters(call, model):
            lines.append(f"{model}.requires_grad_(False)")
        lines.append(forward if call.case.grads else block("with torch.no_grad():", [forward]))
        if call.upstream:
            lines += before_backward
            leaves = ", ".join(self._leaves(call, inputs, model).values())
            arguments = f"[{', '.join(call.upstream)}], [{leaves}], upstream"
            lines += [f"torch.autograd.grad({arguments}, retain_graph=True, allow_unused=True)"] * (
                passes - 1
            )
            lines.append(f"grads = torch.autograd.grad({arguments}, materialize_grads=True)")
        if watches:
            unchanged = 'assert memory(tensor).equal(before[name]), f"the call wrote to the memory of {name}"'
            lines.append(block("for name, tensor in watched.items():", [unchanged]))
        return lines

    def checks(self) -> list[str]:
        """Of the output that was wrong, or else of them all."""
        scene = self.scene
        wrong = scene.finding.diagnostics and scene.finding.diagnostics.output
        labels = [wrong] if wrong and wrong in scene.expected else list(scene.expected)
        leaves = list(self._leaves(scene.call, "inputs", "model"))
        lines = []
        if scene.finding.kind is Kind.ERROR:
            lines.append(
                "torch.ones(1, device=device).add(1)  # This raises a launch error that was left unchecked."
            )
        for label in labels:
            got = f"grads[{leaves.index(label)}]" if is_gradient(label) else label
            lines += self._check(label, got, scene.expected[label])
        return lines

    def _check(self, label: str, got: str, expected: Expected) -> list[str]:
        finding, replication = self.scene.finding, self.scene.replication
        truth, bound, error = expected.truth, expected.bound, finding.diagnostics
        # Nine digits are far inside any derived bound, but not inside float64's or a target's own.
        is_roomy = truth.is_floating_point() and bool((bound > 1e-7 * truth.abs()).all())
        lines = [f"expected = {self.literals.tensor(truth, 9 if is_roomy else None)}"]
        widest = float(bound.max()) if bound.numel() else 0.0
        # One number serves where the error that was seen is well beyond every element's bound.
        if math.isfinite(widest) and (error is None or not abs(error.got - error.expected) <= 4 * widest):
            lines.append(f"bound = {float(f'{widest * 1.01:.3g}')}")
        else:
            lines.append(f"bound = {self.literals.tensor(bound * 1.01, 3)}")
        if finding.kind is Kind.WRONG_OUTPUT:
            said = f"{label} must be a plain {expected.dtype} tensor on the device"
            right = f"type({got}) is torch.Tensor and {got}.dtype == {expected.dtype}"
            right += f" and {got}.is_cuda == (device == 'cuda')"
            lines.append(f"assert {right}, {said!r}")
        if finding.kind is Kind.NON_FINITE and error is None:
            said = f"{label} is finite where the reference is not"
            lines.append(f"assert not {got}.cpu()[~expected.isfinite()].isfinite().any(), {said!r}")
        if replication is None or label not in replication.axes:
            return [*lines, f"check({label!r}, {got}, expected, bound)"]
        axis, step = (
            replication.axes[label],
            replication.block * max(1, _ELEMENTS_CHECKED_AT_ONCE // max(truth.numel(), 1)),
        )
        repeats = (f"repeat({whole}, {axis}, part.shape[{axis}])" for whole in ("expected", "bound"))
        check = f"check({f'a part of {label}'!r}, part, {', '.join(repeats)})"
        whole_bound = "bound = torch.as_tensor(bound).expand(expected.shape)"
        return [*lines, whole_bound, block(f"for part in {got}.split({step}, {axis}):", [check])]

    def _placed(self, values: torch.Tensor, layout: str) -> str:
        text, place = self.literals.tensor(values), placement(layout, tuple(values.shape))
        if layout == CONTIGUOUS or not values.numel():
            return f"{text}.to(device)"
        return (
            f"place({text}, strides={place.strides}" + f", offset={place.offset}" * bool(place.offset) + ")"
        )

    def _parameters(self, call: Call, model: str) -> dict[str, str]:
        """How the script names each of the kernel's parameters, by the reference's name for it."""
        built = self.scene.kernel.built(call.init)
        own = dict(built.kernel.named_parameters()) if isinstance(built.kernel, torch.nn.Module) else {}
        return {
            name: attribute(model, found[0])
            for name, found in built.matching.pairs.items()
            if found[0] in own
        }

    def _leaves(self, call: Call, inputs: str, model: str) -> dict[str, str]:
        named = {
            name: f"{inputs}[{name!r}]" for name in call.case.grads if call.arguments.get(name) is not None
        }
        named |= self._parameters(call, model) if WEIGHTS in call.case.grads else {}
        labelled = {gradient_label(name): held for name, held in named.items()}
        return {label: held for label, held in labelled.items() if label in self.scene.expected}
