"""Opening a device patches torch for good, so tests marked `own_process` each run in a new one."""

import pickle
import subprocess
import sys

import pytest

RUNNER = """
import pickle, runpy, sys
runpy.run_path(sys.argv[1], run_name="scenario")[sys.argv[2]](**pickle.load(sys.stdin.buffer))
"""


def pytest_configure(config):
    config.addinivalue_line("markers", "own_process: run the test's body in a new Python process")


def pytest_pyfunc_call(pyfuncitem):
    if pyfuncitem.get_closest_marker("own_process") is None:
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    command = [sys.executable, "-c", RUNNER, str(pyfuncitem.path), pyfuncitem.originalname]
    done = subprocess.run(command, input=pickle.dumps(arguments), capture_output=True, timeout=600)
    if done.returncode != 0:
        output = (done.stdout + done.stderr).decode(errors="replace")
        pytest.fail(f"exit status {done.returncode}\n{output}", pytrace=False)
    return True
