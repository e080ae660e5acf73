import subprocess
import sys
from pathlib import Path

import pytest

from warpcheck.execution.devices import gpu_count, sanitizer
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.vocabulary import Kind

PROBES = Path(__file__).with_name("probes.cu")
WORKER = """
import sys, torch
from warpcheck.toolchain.library import CudaLibrary
from warpcheck.execution.devices import open_device
device = open_device("cuda")
x = torch.ones(64, device="cuda").cumsum(0)
CudaLibrary(sys.argv[1]).call(*eval(sys.argv[2]))
device.finish(None)
"""


@pytest.mark.skipif(
    not (gpu_count() and sanitizer.find_sanitizer()), reason="needs compute-sanitizer and a GPU"
)
@pytest.mark.parametrize(
    ("tool", "call", "expected"),
    [
        ("memcheck", "'copy', x, x + 1, 64, 1", [(Kind.OUT_OF_BOUNDS, {8})]),
        ("racecheck", "'rotate', x, False", [(Kind.RACE, {13, 15})]),
        ("racecheck", "'rotate', x, True", []),
    ],
)
def test_faults_come_with_their_source_lines(tmp_path, tool, call, expected):
    log = tmp_path / "log"
    subprocess.run([*sanitizer.command(tool, log), sys.executable, "-c", WORKER, PROBES, call], timeout=600)
    found = [(fault.kind, set(fault.lines)) for fault in sanitizer.read_faults(log)]
    assert found == [(kind, {f"{PROBES}:{line}" for line in lines}) for kind, lines in expected], (
        log.read_text()
    )


def test_a_run_that_was_not_watched_is_not_clean(tmp_path):
    log = tmp_path / "log"
    with pytest.raises(WarpcheckError, match="no log"):
        sanitizer.read_faults(log)
    log.write_text("========= COMPUTE-SANITIZER\n")
    with pytest.raises(WarpcheckError, match="stopped early"):
        sanitizer.read_faults(log)
    log.write_text("========= Error: Device not supported\n========= ERROR SUMMARY: 1 error\n")
    with pytest.raises(WarpcheckError, match="Device not supported"):
        sanitizer.read_faults(log)
    log.write_text(
        "========= Error: Race reported between Write access at sum(float *)+0xf0\n"
        "=========     and Read access at sum(float *)+0x110 [256 hazards]\n"
        "========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)\n"
    )
    with pytest.raises(WarpcheckError, match="lineinfo"):
        sanitizer.read_faults(log)


def test_a_log_gives_each_of_the_user_s_faults_once(tmp_path):
    invalid = """\
========= Invalid __global__ read of size 4 bytes
=========     at copy(const float *, long)+0x120 in /my kernels/k.py:8
=========     by thread (63,0,0) in block (0,0,0)
=========     Access to 0x48f8200000 is out of bounds
=========
"""
    race = """\
========= Error: Race reported between Write access at sum(float *)+0xf0 in /k.cu:13
=========     and Read access at sum(float *)+0x110 in /k.cu:15 [256 hazards]
=========
"""
    foreign = invalid.replace(" in /my kernels/k.py:8", "")
    within_a_warp = race.replace("Error", "Warning").replace(":13", ":20")
    (tmp_path / "log").write_text(invalid * 2 + foreign + within_a_warp + race)
    assert [(fault.kind, fault.lines) for fault in sanitizer.read_faults(tmp_path / "log")] == [
        (Kind.OUT_OF_BOUNDS, ("/my kernels/k.py:8",)),
        (Kind.RACE, ("/k.cu:13", "/k.cu:15")),
    ]
