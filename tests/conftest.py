import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

from warpcheck.apps.options import new_run_id
from warpcheck.engine.client import Search, start_server
from warpcheck.engine.request import Request
from warpcheck.execution.devices import choose_device
from warpcheck.model.address import Address
from warpcheck.model.settings import Settings

ROOT = Path(__file__).resolve().parent.parent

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
