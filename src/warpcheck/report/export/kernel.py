"""The lines with which a script gets hold of the kernel, builds its module and sets its weights."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from warpcheck.formats.base import Subject
from warpcheck.formats.exported import path_expression
from warpcheck.formats.load import format_of, load_kernel
from warpcheck.inputs import dropout
from warpcheck.inputs.matching import Matching, fresh_memory, match_weights
from warpcheck.inputs.modules import instantiate, keeps_dtypes, named_weights
from warpcheck.inputs.tensors import Call
from warpcheck.model.address import Address
from warpcheck.model.errors import BrokenKernel, WarpcheckError
from warpcheck.report.export.literals import Literals, block, import_path

_CASTS = {"float32": "float", "float16": "half", "bfloat16": "bfloat16", "float64": "double"}
_NO_DROPOUT = """\
# Dropout is off, as it was in the check.
for name in ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"):
    setattr(torch.nn.functional, name, lambda x, *_, **__: x)
for part in {model}.modules():
    vars(part).update({{k: 0.0 for k, v in vars(part).items() if "drop" in k and isinstance(v, float)}})"""


@dataclass(frozen=True)
class Source:
    address: Address
    subject: Subject

    def path(self, path: Path) -> str:
        return path_expression(path, self.address.root)

    def loading(self, literals: Literals) -> list[str]:
        """Lines that bind `kernel`."""
        file_format = format_of(self.address)
        folders = dict.fromkeys(file_format.import_folders(self.address))
        first = f"sys.path[:0] = [{', '.join(f'str({self.path(folder)})' for folder in folders)}]"
        if (
            literals.needs_names
            or not self.subject.has_kernel
            or (path := import_path(self.subject.target.kernel)) is None
        ):
            return [first, *file_format.loading_lines(self.address, literals.imports)]
        module, name = path
        if name.isidentifier():
            return [first, f"from {module} import {name} as kernel"]
        return [first, f"import {module}", f"kernel = {module}.{name}"]


@dataclass(frozen=True)
class Built:
    reference: Callable[..., Any]
    kernel: Callable[..., Any]
    matching: Matching


class Kernel:
    def __init__(self, address: Address, subject: Subject) -> None:
        self._reference = self._kernel = subject.target.reference
        # A kernel that needs its compiled code to load is taken to be built as its reference is.
        with suppress(BrokenKernel, WarpcheckError):
            self._kernel = subject.target.kernel if subject.has_kernel else load_kernel(address)[1]

    def built(self, init: tuple[list[Any], dict[str, Any]] | None) -> Built:
        assert init is not None
        with fresh_memory("zero"):
            reference = instantiate(self._reference, *init)
        try:
            with fresh_memory("junk"):
                kernel = instantiate(self._kernel, *init)
        except Exception:
            kernel = instantiate(self._reference, *init)
        return Built(reference, kernel, match_weights(reference, kernel))

    def construction(self, model: str, call: Call, literals: Literals) -> list[str]:
        """Lines that bind `model` to something to call, on the device and with the call's weights."""
        side, built = self._kernel, self.built(call.init)
        if isinstance(side, type) and issubclass(side, torch.autograd.Function):
            return [f"{model} = kernel.apply"]
        lines = [f"{model} = kernel"]
        if inspect.isclass(side):
            assert call.init is not None
            given = [literals.value(value, "a constructor argument") for value in call.init[0]]
            given += [f"{name}={literals.value(value, f'`{name}`')}" for name, value in call.init[1].items()]
            literals.imports.add("import random")
            lines = ["torch.manual_seed(42)", "random.seed(42)", f"{model} = kernel({', '.join(given)})"]
        if not isinstance(built.kernel, nn.Module):
            return lines
        if dropout.was_switched_off(built.kernel):
            lines.append(_NO_DROPOUT.format(model=model))
        # The seed makes the weights that need no mention.
        theirs, pairs = named_weights(built.kernel), built.matching.pairs
        initial = {
            name: weight
            for name, weight in named_weights(built.reference).items()
            if name not in call.weights
            and any(
                not torch.equal(theirs[own].flatten(), weight.flatten().to(theirs[own]))
                for own in pairs.get(name, ())
            )
        }
        lines += self.setting(model, call, initial, literals, in_place=True)
        lines += self.setting(model, call, call.weights, literals, in_place=False)
        return [*lines, *_moving(model, built.kernel, call.case.dtype)]

    def setting(
        self,
        model: str,
        call: Call,
        weights: Mapping[str, torch.Tensor],
        literals: Literals,
        *,
        in_place: bool,
    ) -> list[str]:
        built = self.built(call.init)
        theirs = named_weights(built.kernel)
        loadable = set() if in_place or not isinstance(built.kernel, nn.Module) else built.kernel.state_dict()
        loaded, copied = [], []
        for name, value in weights.items():
            for own in built.matching.pairs.get(name, ()):
                text = literals.tensor(value.reshape(theirs[own].shape))
                if own in loadable:
                    loaded.append(f"{own!r}: {text},")
                else:
                    copied.append(f"{attribute(model, own)}.detach().copy_({text})")
        loading = block(f"{model}.load_state_dict({model}.state_dict() | {{", loaded, "}, strict=False)")
        return [loading] * bool(loaded) + copied


def attribute(model: str, name: str) -> str:
    for part in name.split("."):
        model = f"{model}.{part}" if part.isidentifier() else f"getattr({model}, {part!r})"
    return model


def _moving(model: str, module: nn.Module, dtype: str) -> list[str]:
    is_cast, weights = not keeps_dtypes(module), named_weights(module)
    lines = [f"{model}.to(device)" + f".{_CASTS[dtype]}()" * is_cast]
    if dtype == "float64" and any(weight.is_complex() for weight in weights.values()):
        lines.append(f"{model}._apply(lambda weight: weight.cdouble() if weight.is_complex() else weight)")
    registered = {**dict(module.named_parameters()), **dict(module.named_buffers())}
    owners = {(w.data_ptr(), w.shape): name for name, w in registered.items() if w.layout is torch.strided}
    # `to` leaves plain attributes behind.
    for name in (name for name in weights if name not in registered):
        weight, held = weights[name], attribute(model, name)
        moved = f"{held}.to(device{f', torch.{dtype}' * (is_cast and weight.is_floating_point())})"
        owner = owners.get((weight.data_ptr(), weight.shape))
        lines.append(f"{held} = {moved if owner is None else attribute(model, owner) + '.data'}")
    return lines
