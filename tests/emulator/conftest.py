"""Opening a device patches torch for good, so a test that takes `device` runs in another process.

That process uses the GPU where there is one, which makes these tests a conformance suite. Tests marked
`emulated` always use the emulator. Those marked `every_build` also use one built with Clang, and one
whose fibers are those of processors other than x86-64.
"""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from warpcheck.execution.devices import choose_device

CLANG = next(filter(None, map(shutil.which, ["clang++", *(f"clang++-{n}" for n in range(22, 13, -1))])), None)
_processes: dict[str, subprocess.Popen] = {}


def pytest_configure(config):
    config.addinivalue_line("markers", "emulated: use the emulator even where there is a GPU")
    config.addinivalue_line("markers", "every_build: also use the emulator's Clang and ucontext builds")


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    marked = metafunc.definition.get_closest_marker
    devices = ["emulator" if marked("emulated") else choose_device("auto")[0]]
    if marked("every_build"):
        without_clang = pytest.mark.skipif(CLANG is None, reason="Clang is not installed")
        devices += ["ucontext", pytest.param("clang", marks=without_clang)]
    metafunc.parametrize("device", devices)


def pytest_pyfunc_call(pyfuncitem):
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    if "device" not in arguments:
        return None
    device = arguments.pop("device")
    process = _processes.pop(device, None) or _start(device)
    pickle.dump((str(pyfuncitem.path), pyfuncitem.originalname, arguments), process.stdin)
    process.stdin.flush()
    try:
        failure, healthy = pickle.load(process.stdout)
    except EOFError:
        failure, healthy = f"the device's process died with status {process.wait()}", False
    if healthy:
        _processes[device] = process
    else:
        process.communicate()
    if failure:
        pytest.fail(failure, pytrace=False)
    return True


def pytest_sessionfinish():
    while _processes:
        _processes.popitem()[1].communicate()


@pytest.fixture(params=["default", "clang"])
def compiler_path(request):
    from warpcheck.toolchain.tools import find_cxx

    return find_cxx() if request.param == "default" else CLANG or pytest.skip("Clang is not installed")


def _start(device):
    command = [sys.executable, Path(__file__).with_name("device_process.py"), device]
    environment = {**os.environ, "CXX": CLANG} if device == "clang" else None
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
