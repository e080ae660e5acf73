import json
import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import psutil
import pytest

from warpcheck.execution.devices import gpu_count
from warpcheck.store import runs

OPERATOR = """
    import warpcheck as wc

    def kernel(x):
        out = x * 2
        out[40:] += {error}
        return out

    space = wc.Space(dims={{"n": 64}}, inputs={{"x": wc.tensor("n")}})
    waive = {{"launch-count": "plain"}}
    double = wc.Target(reference=lambda x: x * 2, kernel=kernel, space=space, waive=waive)
"""
QUICK = ("--warpcheck-cases", "48", "--warpcheck-seed", "3", "-p", "no:cacheprovider")


def test_the_gate_goes_red_saves_once_replays_and_goes_green(write, command, tmp_path):
    write("fuzz/double.py", OPERATOR.format(error=1))
    write("fuzz/test_ordinary.py", "def test_plain():\n    assert 1 + 1 == 2")
    write("fuzz/helper.py", "raise SystemExit('a helper is no gate file')")
    red = command(
        "pytest", "fuzz/", "-n", "2", *QUICK, "--junitxml", "junit.xml", GITHUB_STEP_SUMMARY="summary.md"
    )
    assert red.returncode == 1, red.stdout
    (saved,) = (tmp_path / "reports" / "double").iterdir()
    assert red.stdout.count(f"warpcheck replay reports/double/{saved.name}") == 1
    assert "n=41, float32" in red.stdout and "launch-count: waived: plain" in red.stdout
    junit = ElementTree.parse(tmp_path / "junit.xml")
    assert len(junit.findall(".//testcase")) == 9
    assert "times the bound" in junit.find(".//failure").text
    assert "| double | **fail** |" in (tmp_path / "summary.md").read_text()

    one_part = command("pytest", "fuzz/double.py::part8", "--warpcheck-cases", "1")
    assert one_part.returncode == 1 and "1 saved failure" in one_part.stdout

    again = command("warpcheck", "replay", saved, "--json")
    assert again.returncode == 1
    assert json.loads(again.stdout)["findings"][0]["case"]["dims"] == {"n": 41}

    write("fuzz/double.py", OPERATOR.format(error=0))
    green = command("pytest", "fuzz/double.py", *QUICK)
    assert green.returncode == 0, green.stdout
    assert "1 saved failure" in green.stdout and "--warpcheck-seed 3" in green.stdout


def test_the_parts_report_a_crash_behind_one_size_once(write, command, tmp_path):
    crash = "(0 if len(x) == 64 else __import__('os').abort())"
    write("fuzz/double.py", OPERATOR.format(error=crash))
    ran = command("pytest", "fuzz/", "-n", "2", *QUICK)
    assert ran.returncode == 1 and "1 failed, 7 passed" in ran.stdout
    assert [folder.name.partition("-")[0] for folder in (tmp_path / "reports" / "double").iterdir()] == [
        "crash"
    ]


def test_workers_show_their_progress_on_a_terminal_only(write, command, tmp_path):
    write("fuzz/double.py", OPERATOR.format(error=0))
    write("conftest.py", "from warpcheck.report import terminal\nterminal._SECONDS_BEFORE_A_LINE = 0")
    arguments = ("fuzz/double.py::part2", "-n", "1", *QUICK)
    screen, terminal = os.openpty()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    subprocess.run(
        [sys.executable, "-m", "pytest", *arguments], cwd=tmp_path, env=inherited, stderr=terminal, check=True
    )
    os.close(terminal)
    assert b"part2 of double: searching (0 cases judged, 0 found)" in os.read(screen, 4096)
    os.close(screen)
    piped = command("pytest", *arguments)
    assert "searching" not in piped.stdout + piped.stderr


def test_targets_of_one_name_in_two_files_are_recorded_together(write, command, tmp_path):
    write("fuzz/first.py", OPERATOR.format(error=1))
    write("fuzz/second.py", OPERATOR.format(error=0))
    assert command("pytest", "fuzz/", "-k", "part1", *QUICK).returncode == 1
    assert [result.verdict for result in runs.latest(tmp_path / "reports")] == ["fail"]


def test_advice_names_a_flag_that_pytest_takes(write, command):
    write("fuzz/double.py", OPERATOR.format(error=0).replace("out = x * 2", "out = x.half().to(x) * 2"))
    red = command("pytest", "fuzz/", "-k", "part1", *QUICK)
    assert "pass --warpcheck-precision tf32" in " ".join(red.stdout.split())


@pytest.mark.slow
def test_a_short_budget_names_the_gates_flag(write, command):
    write(
        "fuzz/double.py",
        OPERATOR.format(error=0).replace("out = x * 2", "out = __import__('time').sleep(3) or x * 2"),
    )
    ran = command("pytest", "fuzz/", "-k", "part1", "--warpcheck-budget", "1")
    assert "give a larger --warpcheck-budget" in ran.stdout


def test_a_kernels_own_advice_stays_as_it_is(write, command):
    raising = OPERATOR.format(error=0).replace("out = x * 2", "raise ValueError('pass --precision 8')")
    write("fuzz/double.py", raising)
    assert "ValueError: pass --precision 8" in command("pytest", "fuzz/", "-k", "part1", *QUICK).stdout


def test_an_unchecked_target_fails_the_gate_with_code_2(write, command):
    write("fuzz/double.py", OPERATOR.format(error=0).replace("x * 2, kernel", "x.nope, kernel"))
    ran = command("pytest", "fuzz/", *QUICK)
    assert ran.returncode == 2
    assert "the reference fails on every case tried" in ran.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["warpcheck", "check", "fuzz/double.py", "--device", "cuda"], "no CUDA GPU was found"),
        (["pytest", "fuzz/", "-n", "2", "--warpcheck-device", "cuda"], "no CUDA GPU was found"),
        (["warpcheck", "check", "missing.py"], "missing.py does not exist"),
        (["warpcheck", "check", "fuzz/double.py", "--cases", "0"], "--cases must be a whole number above 0"),
        (["warpcheck", "check", "fuzz/double.py", "--skip-probe", "x"], "--skip-probe must be"),
        (["warpcheck", "replay", "fuzz"], "holds no saved failure"),
    ],
)
def test_bad_usage_gets_one_message_and_code_2(write, command, arguments, words):
    if "cuda" in arguments and gpu_count():
        pytest.skip("this machine has a GPU")
    write("fuzz/double.py", OPERATOR.format(error=0))
    ran = command(*arguments)
    assert ran.returncode == 2
    assert (ran.stdout + ran.stderr).count(words) == 1 and "Traceback" not in ran.stderr


def test_a_missing_compiler_gets_one_message_and_code_2(write, command, tmp_path):
    write("double.py", OPERATOR.format(error=0))
    ran = command("warpcheck", "check", "double.py", "--device", "emulator", PATH=str(tmp_path), CXX="")
    assert ran.returncode == 2
    assert "compiler" in ran.stderr and len(ran.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ("warpcheck", "check", "fuzz/double.py", "--budget", "600"),
        ("pytest", "fuzz/", "-n", "2", "--warpcheck-budget", "4000"),
    ],
)
def test_ctrl_c_keeps_what_was_found_and_leaves_no_process(write, tmp_path, arguments):
    write("fuzz/double.py", OPERATOR.format(error=1))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    with subprocess.Popen(
        [sys.executable, "-m", *arguments],
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        # A runner in the background may have handed down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as front:
        while not list(tmp_path.glob("reports/double/mismatch-*")):
            assert front.poll() is None
            time.sleep(0.1)
        family = psutil.Process(front.pid).children(recursive=True)
        os.killpg(front.pid, signal.SIGINT)
    assert len(family) >= 2 and front.returncode in (2, 130)
    _, alive = psutil.wait_procs(family, timeout=30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert list(tmp_path.glob("reports/double/mismatch-*/failure.json"))
