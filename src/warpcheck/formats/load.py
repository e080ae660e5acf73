"""An address turned into targets."""

import ast
import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from warpcheck.formats.inference.infer import infer
from warpcheck.formats.pair import Pair
from warpcheck.formats.pair_file import project_root
from warpcheck.formats.running import blaming, compiled, describe, make_importable, new_module
from warpcheck.formats.script import Script, read_script
from warpcheck.formats.sniff import looks_like_pair, pair_name
from warpcheck.formats.subject import Subject
from warpcheck.model.address import Address
from warpcheck.model.errors import BrokenKernel, BrokenReference, WarpcheckError
from warpcheck.model.target import Target

_MAX_NESTING = 4


def load_subjects(address: Address) -> list[Subject]:
    """For the searcher. A pair's kernel half is left alone, and its space is inferred."""
    if is_pair(address):
        pair = Pair(address)
        inferred = infer(pair)
        target = Target(reference=pair.reference, kernel=_kernel_elsewhere, space=inferred.space)
        return [
            Subject(
                name=pair_name(address),
                target=target,
                from_pair_file=True,
                gradients_on_request=True,
                promises_streams=False,
                inputs_are_results=False,
                notes=inferred.notes,
            )
        ]
    targets = _targets(address, BrokenReference)
    return [Subject(name=name, target=target) for name, target in targets.items()]


def load_kernel(address: Address) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """For the kernel worker: the reference and the kernel of the one target that `address` names."""
    if is_pair(address):
        pair = Pair(address)
        return pair.reference, pair.kernel
    # The searcher has loaded this file with builds stubbed, so what fails now is the kernel's doing.
    target = next(iter(_targets(address, BrokenKernel).values()))
    return target.reference, target.kernel


def is_pair(address: Address) -> bool:
    if address.kernel_file is not None or address.kernel_source is not None:
        return True
    return looks_like_pair(read_script(address.file, address.source, BrokenReference).text)


def _targets(address: Address, blame: type[Exception]) -> dict[str, Target]:
    script = read_script(address.file, address.source, BrokenReference)
    if script.syntax_error is not None:
        raise BrokenReference(describe(script.syntax_error, script.path))
    # The root comes first: `fuzz/kernels.py` must not hide the project's `kernels`.
    make_importable(address.root, script.path.parent)
    module = new_module(script.path)
    project_root.set(address.root)
    with blaming(blame, script.path):
        exec(compiled(script.statements, script.path), vars(module))
    targets = _own_targets(vars(module), script)
    if not targets:
        raise WarpcheckError(
            f"{script.path}: it defines neither a warpcheck.Target nor `Model`, `ModelNew` and `get_inputs`"
        )
    if address.name is None:
        return targets
    if address.name not in targets:
        raise WarpcheckError(f"{script.path} has no target `{address.name}`, only: {', '.join(targets)}")
    return {address.name: targets[address.name]}


def _own_targets(names: dict[str, Any], script: Script) -> dict[str, Target]:
    """One that was imported to derive others from belongs to its own file, and is checked there."""
    imports = [node for node in script.statements if isinstance(node, ast.ImportFrom)]
    imported = {alias.asname or alias.name for node in imports for alias in node.names}
    own = {name: value for name, value in names.items() if name not in imported}
    return _named_targets(own, script) or _named_targets(names, script)


def _named_targets(variables: dict[str, Any], script: Script) -> dict[str, Target]:
    """A target in a list or a dict is named after the variable and its key, unless it has its own."""
    targets = {name: value for name, value in variables.items() if isinstance(value, Target)}
    for variable, value in variables.items():
        for name, target in () if variable.startswith("__") else _held(variable, value, _MAX_NESTING):
            is_new = all(target is not known for known in targets.values())
            if is_new and targets.setdefault(name, target) is not target:
                raise WarpcheckError(f"{script.path}: two targets would both be named `{name}`")
    return targets


def _held(name: str, value: object, depth: int) -> Iterator[tuple[str, Target]]:
    if isinstance(value, Target):
        yield name, value
    elif depth and isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            # The name becomes a folder's, and must be the same in every process.
            word = re.sub(r"[^\w.]+", "_", str(getattr(key, "__name__", key))).strip("_")
            yield from _held(f"{name}-{word}", item, depth - 1)


def _kernel_elsewhere(*_: Any, **__: Any) -> NoReturn:
    raise WarpcheckError("a pair's kernel is loaded only in the kernel worker")
