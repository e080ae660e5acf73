"""How many pair files does the emulator build and run?

    python -m benchmarks.emulator_coverage FILE... > results.jsonl

Each file is built and called once, at the first small size and mode (training, then evaluation) in which it
launches a kernel, with the search for races on. Whether its answer is right is not asked. Only nvcc can say
whether a file that is `not built` is the emulator's failure or its own.
"""

import json
import multiprocessing
import os
import sys
from collections import Counter
from contextlib import chdir
from itertools import product
from math import prod
from multiprocessing.connection import Connection, wait
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch._dynamo  # Inference needs it, and each file's process would otherwise import it again.

from warpcheck.execution.devices import open_device
from warpcheck.execution.devices.base import Device
from warpcheck.formats.base import spaces_of
from warpcheck.formats.load import load_kernel, load_subjects
from warpcheck.inputs.modules import instantiate
from warpcheck.inputs.sizes import towards
from warpcheck.inputs.tensors import make_arguments
from warpcheck.model.address import Address
from warpcheck.model.case import Case
from warpcheck.model.observation import Conditions
from warpcheck.model.parts import Tensor
from warpcheck.model.space import Rules
from warpcheck.model.vocabulary import Kind
from warpcheck.toolchain.failures import last_build_error

SIZES = (4, 8, 16, 32, 64, 128, 256, 1024)
MOST_ELEMENTS = 2**22
EFFORT = 8  # What the search grants a large case.
SECONDS_A_FILE = 900


def try_file(path: Path, device: Device) -> tuple[str, str]:
    """A status and its reason."""
    address = Address(root=path.parent, file=path)
    _, kernel = load_kernel(address)
    rules = Rules(spaces_of(load_subjects(address)[0])[""])
    free = {name: size.nominal for name, size in rules.dims.items() if not size.fixed}
    reason = "its inputs cannot be made small"
    for size, training in product(SIZES, (True, False)):
        dims = towards(rules, rules.nominal, {name: min(size, nominal) for name, nominal in free.items()})
        known = rules.known(dims, {})
        shapes = [rules.shape(name, known) for name, part in rules.inputs.items() if isinstance(part, Tensor)]
        if sum(map(prod, shapes)) > MOST_ELEMENTS:
            break
        device.begin(Conditions(find_races=True, effort=EFFORT))
        error = None
        try:
            arguments = make_arguments(rules, Case(dims=dims, dtype="float32")).values()
            model = instantiate(kernel, *rules.init_arguments(known))
            if isinstance(model, torch.nn.Module):
                model.train(training)
            with torch.no_grad():
                model(*(x.clone() if torch.is_tensor(x) else x for x in arguments))
        except Exception as raised:
            error = raised
        seen = device.finish(error)
        if failure := last_build_error():
            raise failure
        if seen.unsupported:
            return "unsupported", seen.unsupported
        if seen.fault and seen.fault.kind is Kind.ERROR:  # Such as an empty grid, which runs nothing.
            reason = seen.fault.message
            continue
        if seen.fault:
            return "ran", f"{seen.fault.kind} at size {size}: {seen.fault.message} {seen.fault.lines}"
        if seen.launches and not seen.unaffordable:
            return "ran", ""
        reason = seen.unaffordable or (repr(error) if error else "it launched nothing")
        if seen.unaffordable:
            break
    return "built, not run", reason


def _in_own_process(path: Path, device: Device, reply: Connection) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    try:
        reply.send(try_file(path, device))
    except Exception as error:
        reply.send(("not built" if last_build_error() else "not loaded", str(last_build_error() or error)))


def main(paths: list[Path]) -> None:
    torch.set_num_threads(1)
    device = open_device("emulator")
    counts: Counter[str] = Counter()
    for path in paths:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("fork").Process(
            target=_in_own_process, args=(path, device, sender)
        )
        process.start()
        # A long compiler message fills the pipe, so the process cannot end before it is read.
        wait([receiver, process.sentinel], SECONDS_A_FILE)
        answer = receiver.recv() if receiver.poll() else None
        process.kill()
        process.join()
        status, reason = answer or ("died", f"exit status {process.exitcode}")
        counts[status] += 1
        print(json.dumps({"file": path.name, "status": status, "reason": reason}), flush=True)
    print(dict(counts), file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    files = [Path(name).absolute() for name in sys.argv[1:]]
    with TemporaryDirectory() as scratch, chdir(scratch):  # Some files write their sources where they run.
        main(files)
