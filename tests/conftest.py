import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from warpcheck.apps.options import new_run_id
from warpcheck.engine.client import Search, start_server
from warpcheck.engine.excuses import excused_probes
from warpcheck.engine.explore import Explorer
from warpcheck.engine.phases.registry import PHASES
from warpcheck.execution.clock import Clock
from warpcheck.execution.devices import choose_device
from warpcheck.execution.executor import Executor
from warpcheck.execution.log import Baseline, Log
from warpcheck.formats.base import Subject
from warpcheck.model.address import Address
from warpcheck.model.budget import Budget, Cost
from warpcheck.model.settings import Request, Settings
from warpcheck.model.space import Rules
from warpcheck.model.target import Target
from warpcheck.model.trace import Trace
from warpcheck.model.trial import Outcome, Status, Symptom, Traits, Trial
from warpcheck.model.vocabulary import Kind
from warpcheck.triage.examiner import Examiner
from warpcheck.triage.locating import Locator

ROOT = Path(__file__).resolve().parent.parent
CHEAP = Budget(inputs=1, weights=0, reference=Cost(1, 1))

# It would double the time of each build. The tests of that feature switch it on.
os.environ["WARPCHECK_ASK_NVCC"] = "0"
settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def server():
    with start_server() as started:
        yield started


@pytest.fixture
def write(tmp_path):
    """`write("fuzz/op.py", text)` makes a file under `tmp_path`, and returns its path."""

    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write_file


@pytest.fixture
def check(server, tmp_path):
    """`check(file, name=..., cases=..., ...)` gives the `Result` of one target, from a warm server.

    Further keywords are `Settings`. With `pytorch=True` the kernel may be plain PyTorch.
    """

    def run(
        file, *, name=None, kernel_file=None, root=None, replay=(), pytorch=False, device="auto", **chosen
    ):
        device, label = choose_device(device)
        if pytorch:
            chosen["skip_probes"] = (*chosen.get("skip_probes", ()), "launch-count", "sanitizer", "large")
        chosen = {"seed": 1, "reports": tmp_path / "reports", **chosen}
        root = root or (ROOT if file.is_relative_to(ROOT) else tmp_path)
        request = Request(
            address=Address(root=root, file=file, kernel_file=kernel_file, name=name),
            settings=Settings(device=device, device_label=label, **chosen),
            replay=tuple(map(Path, replay)),
        )
        (result,) = Search(server, request, new_run_id()).carry_out()
        return result

    return run


@pytest.fixture
def command(tmp_path):
    """`command("warpcheck", "check", ...)` or `command("pytest", ...)`, run in `tmp_path` as a user would."""

    def run(program, *arguments, cwd=tmp_path, **environment):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "GITHUB_STEP"))}
        return subprocess.run(
            [sys.executable, "-P", "-m", program, *map(str, arguments)],
            cwd=cwd,
            env=inherited | environment,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


@pytest.fixture
def samples():
    folder = ROOT.parent / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("the sample pair files are not beside this checkout")
    return folder


class PretendExecutor(Executor):
    """Runs nothing: `verdict(case)` gives each trial's outcome, or says whether it fails.

    `variant_of(case)` makes it a Triton kernel, and says which compiled variant the case needs.
    """

    def __init__(self, log, verdict, cost, variant_of=None):
        nothing = lambda *_, **__: None  # noqa: E731
        clock = Clock(SimpleNamespace(send=nothing, has_message=lambda: False))
        pool = SimpleNamespace(retire=nothing, prepare_spares=nothing, prepare_sanitizer=nothing)
        expectations = SimpleNamespace(rules=log.rules, draws_random_numbers=False, keeps_state=nothing)
        expectations.target = SimpleNamespace(has_reference=True)
        super().__init__(log, expectations, pool, clock)
        self._verdict, self._cost, self._variant_of = verdict, cost, variant_of
        self._sampler = SimpleNamespace(
            run=lambda case, budget: Trial(Status.PASSED, case=case, budget=budget, sample="a part ran")
        )

    def calls(self, case):
        return []

    def _whole_or_replicated(self, program, budget):
        outcome = self._verdict(program.case)
        if not isinstance(outcome, Outcome):
            wrong = Outcome(Status.FAILED, symptom=Symptom(Kind.MISMATCH, "wrong"))
            outcome = wrong if outcome else Outcome(Status.PASSED)
        ran = replace(outcome, shapes={"out": (1,)}, launches=1)
        traits = Traits(has_launched=True, has_compiled_code=True, uses_triton=bool(self._variant_of))
        trial = Trial(**vars(ran), case=program.case, budget=budget, cost=self._cost, traits=traits)
        if self._variant_of is None:
            return trial
        return replace(trial, seconds=0.001, trace=Trace(variants=hash(self._variant_of(program.case))))


@pytest.fixture
def pretend(tmp_path):
    """`pretend(space, verdict)` gives an executor with no process behind it, to test the search's logic."""

    def make(space, verdict, *, baseline=None, cost=CHEAP, variant_of=None, **chosen):
        chosen = {"seed": 1, "reports": tmp_path, "device": "emulator", **chosen}
        log = Log(Rules(space), Settings(device_label="pretended", **chosen))
        executor = PretendExecutor(log, verdict, cost, variant_of)
        if baseline is not None:
            trial = executor.trial(log.nominal.resized(**baseline))
            log.baseline = Baseline(trial, frozenset(), frozenset(), log.ordinary, log.large)
        return executor

    return make


@pytest.fixture
def explore(pretend, tmp_path):
    """A whole search on a pretended executor. Gives its log."""

    def run(space, verdict, *, saved=(), phases=PHASES, **chosen):
        executor, address = pretend(space, verdict, **chosen), Address(root=tmp_path, file=tmp_path / "op.py")
        subject = Subject(name="op", target=Target(reference=abs, kernel=abs, space=space))
        executor.log.excused |= excused_probes(subject.target, executor.log.settings)
        executor.log.known += saved
        examiner = Examiner(executor, subject, address, lambda _: None, Locator(executor))
        Explorer(executor, examiner, address, 1, phases=phases).explore()
        return executor.log

    return run
