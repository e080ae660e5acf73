import json
import os

import pytest
from filelock import FileLock
from typer.testing import CliRunner

from warpcheck.apps.cli import app
from warpcheck.apps.sweep import machine, progress
from warpcheck.apps.sweep.summary import Summary
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.json import from_json, to_json
from warpcheck.model.result import Result

# Stands in for the real compilers, which would take a minute, and notes who built.
BUILDS = """
import subprocess, torch.utils.cpp_extension
from warpcheck.toolchain.intercept import build_extensions_with
class Toolchain:
    def fingerprint(self):
        return {log!r}
    def compile(self, request, folder):
        print(os.nice(0), file=open({log!r}, "a"), flush=True)
        subprocess.run(["g++", "-shared", "-x", "c++", os.devnull, "-o", folder / "empty.so"], check=True)
        return folder / "empty.so"
build_extensions_with(Toolchain())
torch.utils.cpp_extension.load_inline("op", "int same_in_each_kernel;", is_python_module=False)
"""


def test_each_line_gets_a_row_and_only_a_changed_kernel_is_checked_again(sweeps, pairs, write):
    builds = write("builds.log", "")

    def write_batch(*bodies):
        kernels = [pairs.kernel(body, BUILDS.format(log=str(builds))) for body in bodies]
        records = [{"ref_code": pairs.reference, "custom_code": kernel} for kernel in kernels]
        write("batch.jsonl", "\n".join([*map(json.dumps, records), "{cut short"]))

    write_batch(pairs.right, pairs.wrong)
    done = sweeps.run("batch.jsonl")
    assert done.returncode == 1
    assert sweeps.verdicts() == {"batch-1": "pass", "batch-2": "fail", "batch-3": "unchecked"}
    first = sweeps.rows()
    assert [first[f"batch-{line}"]["kernelbench"] for line in (1, 2, 3)] == [True, False, None]
    assert "batch.jsonl:3: not JSON" in first["batch-3"]["problems"][0]
    assert to_json(from_json(Result, first["batch-2"])).items() <= first["batch-2"].items()
    assert "1 pass, 1 fail, 1 unchecked" in done.stdout
    # Once for both kernels, and by the build stage, which alone lowers its priority.
    assert builds.read_text().split() == [str(min(os.nice(0) + 10, 19))]
    assert "mismatch" in done.stdout
    batch = str(sweeps.folder / "batch.jsonl")
    assert first["batch-3"]["source"] == {"file": batch, "line": 3, "reference": None, "ids": {}}
    assert "[3/3, about 0:00:00 left]" in done.stderr

    write_batch(pairs.right, pairs.right)
    done = sweeps.run("batch.jsonl", "--json", "--no-kernelbench")
    assert done.returncode == 2
    assert json.loads(done.stdout)["resumed"] == 2
    assert sweeps.rows()["batch-1"] == first["batch-1"]
    assert sweeps.verdicts()["batch-2"] == "pass"
    assert not list(sweeps.folder.glob("out/reports/*/*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing", "--out", "out"], "does not exist"),
        (["empty", "--out", "out"], "holds no kernels"),
        (["foreign", "--out", "out"], "needs a sweep of its own, such as foreign/results.jsonl"),
        (["pairs", "--out", "pairs/one.py"], "cannot write to the folder"),
        (["pairs", "--out", "out", "--time-limit", "0"], "time limit must be a number above 0"),
        (["pairs", "--out", "out", "--memory-limit", "nan"], "memory limit must be a number above 0"),
        (["pairs", "--out", "out", "--cases", "0"], "--cases must be"),
        (["pairs", "--out", "busy"], "another sweep is writing"),
        (["pairs", "--out", "foreign"], "results.jsonl:1 is no row of a sweep"),
        (["pairs", "--out", "log"], "results.jsonl:4 is no row of a sweep"),
    ],
)
def test_bad_usage_is_explained(arguments, message, pairs, write, tmp_path, monkeypatch):
    write("pairs/one.py", pairs.pair(pairs.right))
    write("empty/notes.txt", "nothing")
    foreign = write("foreign/results.jsonl", '{"loss": 1}\n')
    write("log/results.jsonl", '{"form\n\0\0\n\nepoch 1: loss 0.3\n')
    monkeypatch.chdir(tmp_path)
    with FileLock(write("busy/.lock", "")), pytest.raises(WarpcheckError, match=message):
        CliRunner().invoke(app, ["sweep", *arguments], catch_exceptions=False)
    assert foreign.read_text() == '{"loss": 1}\n'


@pytest.mark.parametrize("later", ["null\n", "null\n1\n2\n"], ids=["shrinks", "grows"])
def test_a_batch_may_change_while_it_is_swept(later, write, tmp_path, monkeypatch):
    batch = write("batch.jsonl", "null\n1\n")
    monkeypatch.chdir(tmp_path)
    # The workers start after the survey.
    monkeypatch.setattr(machine, "start_server", lambda: batch.write_text(later) and None)
    done = CliRunner().invoke(app, ["sweep", "batch.jsonl", "--out", "out"], catch_exceptions=False)
    lines = later.count("\n")
    assert (done.exit_code, done.stdout.partition(" on ")[0]) == (2, f"UNCHECKED {lines} of {lines}")


def test_the_summary_says_what_it_left_unchecked_or_out(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(machine, "start_server", lambda: None)
    for lines in (9, 7):
        write("batch.jsonl", "cut short\n" * lines)
        printed = CliRunner().invoke(app, ["sweep", "batch.jsonl", "--out", "my out"]).stdout
    assert "batch-1: batch.jsonl:1: not JSON" in printed
    assert "and 2 more" in printed
    assert "not counted: 2 of the file's rows" in printed
    assert "warpcheck report 'my out'" in printed


def test_the_summary_names_records_in_a_folder_but_not_its_own_rows(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(machine, "start_server", lambda: None)
    write("level_1_problem_1_sample_0_kernel.py", "")
    write("more.jsonl", "{}")
    for _ in range(2):
        printed = CliRunner().invoke(app, ["sweep", ".", "--out", "out"]).stdout
        assert "left out: 1 of the folder's files (more.jsonl)\n  a file of JSON records needs" in printed


def test_a_quiet_sweep_names_the_kernel_that_it_waits_for(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    display = progress.Display(2, Summary())
    for now[0] in (1, 29, 31, 32, 61):
        display.waiting("slow", now[0])
    expected = [f"[0/2, no estimate yet] waiting for slow (0:{age})" for age in ("00:31", "01:01")]
    assert capsys.readouterr().err.splitlines() == expected
