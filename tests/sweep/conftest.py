import json
import os
import subprocess
import sys
import time

import pytest

REFERENCE = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x.relu()
width = 8
def get_inputs():
    return [torch.rand(width)]
def get_init_inputs():
    return []
"""
KERNEL = """
import os, time, torch
{prelude}
class ModelNew(torch.nn.Module):
    def forward(self, x):
        {body}
"""
SKIPPED = ("launch-count", "sanitizer", "large")


class Pairs:
    """Pure PyTorch pairs, which need no build."""

    reference = REFERENCE
    right = "return x.clamp(min=0)"
    wrong = "return x + 1"
    skipped = SKIPPED

    def kernel(self, body, prelude=""):
        return KERNEL.format(body=body, prelude=prelude)

    def pair(self, body, prelude=""):
        return REFERENCE + self.kernel(body, prelude)


class Sweeps:
    """`warpcheck sweep` as a user runs it, in `folder`, with results in `folder/out`."""

    def __init__(self, folder):
        self.folder = folder
        self.results = folder / "out" / "results.jsonl"
        self.started = []

    def start(self, *arguments, program=("-m", "warpcheck")):
        quick = ["--cases", "4", "--out", "out", *(f"--skip-probe={name}" for name in SKIPPED)]
        command = [sys.executable, "-P", *program, "sweep", *quick, *map(str, arguments)]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.started.append(subprocess.Popen(command, cwd=self.folder, env=inherited, **pipes))
        return self.started[-1]

    def run(self, *arguments, **how):
        process = self.start(*arguments, **how)
        printed = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, *printed)

    def rows(self):
        """By name. No kernel may have two."""
        rows = [json.loads(line) for line in self.results.read_text().splitlines()]
        assert len({row["target"] for row in rows}) == len(rows)
        return {row["target"]: row for row in rows}

    def verdicts(self):
        return {name: row["verdict"] for name, row in self.rows().items()}

    def wait_until(self, condition):
        """Fails if the latest sweep ends first."""
        while not (value := condition()):
            assert self.started[-1].poll() is None or condition(), self.started[-1].communicate()
            time.sleep(0.002)
        return value


@pytest.fixture(scope="session")
def pairs():
    return Pairs()


@pytest.fixture
def sweeps(tmp_path):
    made = Sweeps(tmp_path)
    yield made
    for process in made.started:
        if process.returncode is None:
            process.kill()
            process.communicate()
