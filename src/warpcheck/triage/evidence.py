"""The tensors of a saved case: their hashes, and the tensors themselves where they are small."""

import hashlib
from contextlib import suppress
from dataclasses import replace

import safetensors.torch
import torch
from safetensors import SafetensorError

from warpcheck.execution.probes.registry import earlier_of, probe_of
from warpcheck.execution.runner import Runner
from warpcheck.execution.workers.transport import raw_bytes
from warpcheck.inputs.weights import INITIAL
from warpcheck.model.case import Case
from warpcheck.oracle.expectations import Expectations
from warpcheck.oracle.outputs import Outputs
from warpcheck.oracle.watch import TooCostly
from warpcheck.store.failures import TENSORS, SavedFailure, damaged

_MOST_SAVED_BYTES = 2**20
_EARLIER = "earlier."
# safetensors has no complex128, so complex tensors are stored as pairs of reals.
_COMPLEX = ".complex"


def tensors_of(runner: Runner, case: Case) -> Outputs:
    """None for a huge case, which never exists in one piece outside the device."""
    tensors: Outputs = {}
    for prefix, part in (("", case), (_EARLIER, earlier_of(case))):
        if part is not None and runner.elements(part) <= runner.ordinary.inputs:
            sets_weights = part.weights != INITIAL or probe_of(case).needs == "weights"
            varied = runner.varied_weights(part, runner.large) if sets_weights else frozenset()
            with suppress(Exception, TooCostly):
                call = runner.expectations.call(part, runner.large, varied)
                named = {**call.arguments, **{f"weights.{name}": w for name, w in call.weights.items()}}
                tensors |= {prefix + name: t for name, t in named.items() if isinstance(t, torch.Tensor)}
    return tensors


def hashes_of(tensors: Outputs) -> dict[str, str]:
    return {name: hashlib.sha256(raw_bytes(tensor)).hexdigest()[:16] for name, tensor in tensors.items()}


def packed(tensors: Outputs) -> bytes | None:
    if not tensors or sum(tensor.nbytes for tensor in tensors.values()) > _MOST_SAVED_BYTES:
        return None
    stored = {
        name + _COMPLEX * tensor.is_complex(): torch.view_as_real(tensor) if tensor.is_complex() else tensor
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(
        {name: t.clone(memory_format=torch.contiguous_format) for name, t in stored.items()}
    )


def restore(runner: Runner, saved: SavedFailure, case: Case) -> str | None:
    """Make the runner use the saved tensors for `case`. Returns a note where they cannot be had again."""
    hashes = saved.finding.hashes
    if not use_saved_tensors(runner.expectations, saved, case):
        made = hashes_of(tensors_of(runner, case))
        if changed := [name for name in hashes if made.get(name, hashes[name]) != hashes[name]]:
            return f"{saved.folder}: the values of {', '.join(changed)} differ from those it was saved with"
    return None


def use_saved_tensors(expectations: Expectations, saved: SavedFailure, case: Case) -> bool:
    """Returns whether the failure holds any."""
    if (data := saved.tensors()) is None:
        return False
    try:
        stored = safetensors.torch.load(data)
    except (SafetensorError, ValueError, KeyError) as error:
        raise damaged(saved.folder / TENSORS, error) from None
    tensors = {
        name.removesuffix(_COMPLEX): torch.view_as_complex(tensor) if name.endswith(_COMPLEX) else tensor
        for name, tensor in stored.items()
    }
    if hashes_of(tensors) != saved.finding.hashes:
        raise damaged(saved.folder / TENSORS, "its tensors do not match their hashes")
    expectations.saved_tensors[replace(case, probe=None, earlier=None).key] = tensors
    if (earlier := earlier_of(case)) is not None:
        before = {name.removeprefix(_EARLIER): t for name, t in tensors.items() if name.startswith(_EARLIER)}
        expectations.saved_tensors[earlier.key] = before
    return True
