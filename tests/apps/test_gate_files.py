"""Which files of a project the pytest plugin takes, and that their text stays text in a log."""

import json
import re

import pytest

TARGET = """
import warpcheck as wc

def kernel(x):
    {body}

space = wc.Space(dims={{"n": 8}}, inputs={{"x": wc.tensor("n")}})
double = wc.Target(reference=lambda x: x * 2, kernel=kernel, space=space, waive={{"launch-count": "plain"}})
"""
RIGHT, WRONG = (TARGET.format(body=f"return x * {factor}") for factor in (2, 3))
LEAVES_A_MARK = "open('ran', 'w').close()\n"
FOREIGN = {
    "fuzz/own_class.py": LEAVES_A_MARK + "class Target: pass\nTarget()",
    "fuzz/from_library.py": LEAVES_A_MARK + "from boofuzz import Target\ntarget = Target(connection=None)",
    "fuzz/by_helper.py": LEAVES_A_MARK + "from from_library import target\nfrom own_class import *\nTarget()",
    "fuzz/model.py": LEAVES_A_MARK + "class Model: pass\ndef get_inputs(): return []",
    "fuzz/python2.py": "print 'x'\nTarget(1)",
    "fuzz/empty.py": "",
    "fuzz/corpus/crash.py": "\0\1",
}
QUICK = ("--warpcheck-cases", "8", "--warpcheck-seed", "3", "-p", "no:cacheprovider")


def collected(command, *arguments):
    ran = command("pytest", "--collect-only", "-q", "-p", "no:cacheprovider", *arguments)
    assert ran.returncode in (0, 5), ran.stdout
    return {re.sub(r"part\d", "part", line) for line in ran.stdout.splitlines() if "::" in line}


def test_a_target_in_a_test_file_is_checked_beside_its_tests(write, command):
    write("fuzz/test_double.py", WRONG + "import at_the_root\ndef test_plain(): pass")
    write("at_the_root.py", "")
    both = {"fuzz/test_double.py::part", "fuzz/test_double.py::test_plain"}
    assert collected(command) == collected(command, "fuzz/test_double.py") == both
    assert collected(command, "fuzz/test_double.py::test_plain") == {"fuzz/test_double.py::test_plain"}
    ran = command("pytest", "fuzz/", "-k", "part1 or plain", *QUICK)
    assert ran.returncode == 1 and "FAIL double" in ran.stdout and "1 failed, 1 passed" in ran.stdout


def test_pytest_does_not_import_a_gate_file_that_has_no_tests(write, command):
    write("fuzz/test_double.py", RIGHT + "raise SystemExit")
    assert collected(command) == {"fuzz/test_double.py::part"}


def test_another_fuzzers_folder_is_left_alone(write, command, tmp_path):
    for name, text in FOREIGN.items():
        write(name, text)
    (tmp_path / "fuzz/gone.py").symlink_to("nowhere.py")
    assert collected(command) == collected(command, "fuzz/empty.py") == set()
    write("fuzz/double.py", RIGHT)
    command("pytest", "-k", "part1 and not double", *QUICK)
    assert not (tmp_path / "ran").exists()


def test_a_file_that_cannot_be_read_is_unchecked_by_name(write, command, tmp_path):
    write("fuzz/double.py", RIGHT)
    write("makers.py", "import warpcheck as wc\ndef make(): return wc.Target()")
    broken = {
        "empty.py": "",
        "deeper/binary.py": "\0",
        "test_cut.py": RIGHT[:-20],
        "cut.py": "from makers import make\ntarget = make(",
        "no_import.py": RIGHT.replace("import warpcheck as wc", ""),
    }
    for name, text in broken.items():
        write(f"fuzz/{name}", text)
    (tmp_path / "fuzz/gone.py").symlink_to("nowhere.py")
    ran = command("pytest", "fuzz/", "-k", "part1 and not double", *QUICK)
    assert ran.returncode == 2
    for name in [*broken, "gone.py"]:
        assert re.search(rf"problem .*fuzz/{name}", ran.stdout), name


@pytest.mark.parametrize(
    "arguments",
    [
        ("pytest", "fuzz/", "-k", "part1", *QUICK),
        ("warpcheck", "check", "fuzz/double.py", "--cases", "2"),
        ("warpcheck", "check", "fuzz/double.py", "--cases", "2", "--json"),
        ("warpcheck", "mutate", "fuzz/broken.py"),
        ("warpcheck", "emulate", "fuzz/broken.py"),
    ],
)
def test_a_message_is_no_workflow_command(write, command, arguments):
    raises = (
        r"raise RuntimeError('bad\n::error::one\n \u2003::add-mask::two\u2028::warning::3 ##[error]four')"
    )
    write("fuzz/double.py", TARGET.format(body=raises))
    write("fuzz/broken.py", RIGHT + raises)
    ran = command(*arguments, CI="true")
    log = ran.stdout + ran.stderr
    assert "::error::one" in log and "##[" not in log
    assert not [line for line in log.split("\n") if line.lstrip().startswith("::")]
    if "--json" in arguments:
        assert "##[error]four" in json.loads(ran.stdout)["findings"][0]["message"]
