import json
import subprocess
import sys

import pytest

from warpcheck.apps.sweep.sources import read_sources
from warpcheck.formats.batches import LeftOut, find_pairs
from warpcheck.formats.benchmark import TooLarge, on_each
from warpcheck.formats.load import is_gate_file
from warpcheck.model.errors import WarpcheckError

WRONG = {
    "definition": "y.copy_(x * factor + 1)",
    "task": "return data[0].amin(1)",
    "models": "x = x + 1",
}
QUICK = ("--cases", "12", "--seed", "1", "--skip-probe", "launch-count")


def test_a_folder_gives_each_solution_with_its_problem(problems, tmp_path):
    addresses = [problems.task(), problems.definition(), problems.models()]
    found = list(find_pairs(tmp_path, left_out=(left_out := LeftOut())))
    assert [(e.address.file, e.address.kernel_file) for e in found] == [
        (a.file, a.kernel_file) for a in addresses
    ]
    assert not left_out.records
    assert {file for file in tmp_path.rglob("*.*") if is_gate_file(file)} == {
        a.kernel_file for a in addresses
    }


def test_a_dataset_keeps_its_three_kinds_of_file_apart(problems, write, tmp_path):
    own = problems.definition()
    definition = write("set/definitions/misc/scale.json", own.file.read_text())
    workloads = write("set/workloads/misc/scale.jsonl", own.file.with_name("workload.jsonl").read_text())
    write("set/solutions/a/first.json", own.kernel_file.read_text())
    write("set/solutions/a/lost.json", own.kernel_file.read_text().replace('"scale"', '"other"'))
    write("set/solutions/a/torn.json", '{"spec": ')
    first, lost, torn = find_pairs(tmp_path / "set")
    assert first.address.file == definition
    assert workloads in read_sources(first.address).files
    assert "lost.json: `definition` is 'other', and there is no such definition" in lost.problem
    assert "torn.json: this is not JSON" in torn.problem


def test_a_solution_that_defines_model_new_finds_its_reference_unless_it_is_a_whole_pair(problems, write):
    own = problems.models()
    own.kernel_file.write_text("class ModelNew: ...")
    whole = write("scaled/solution_whole.py", f"{own.file.read_text()}class ModelNew: ...")
    assert [entry.address.file for entry in find_pairs(own.file.parent)] == [own.file, whole]


def test_a_published_run_finds_its_problem_by_name(problems, write, tmp_path):
    own = problems.models(folder="problems/07_scaled")
    write("runs/today_07_scaled_solution.py.txt", own.kernel_file.read_text())
    assert next(find_pairs(tmp_path / "runs", tmp_path / "problems")).address.file == own.file
    assert "--references" in next(find_pairs(tmp_path / "runs")).problem


def test_a_large_case_does_not_hide_why_a_rule_tried_no_small_one():
    def apply(error):
        raise error

    with pytest.raises(TooLarge, match="0 of 2 listed cases could be tried: a file is missing"):
        on_each([WarpcheckError("a file is missing"), TooLarge("too large")], apply)


@pytest.mark.slow
def test_a_sweep_tells_the_own_problem_from_other_inputs(problems, command, tmp_path):
    problems.definition("y.copy_(x * factor + (len(x) == 1))", folder="all/other")
    problems.definition(folder="all/bad", spec={"language": "rust"})
    problems.task(WRONG["task"], folder="all/own")
    problems.models(folder="all/right")
    done = command("warpcheck", "sweep", "all", "--out", "out", "--jobs", "1", *QUICK)
    rows = map(json.loads, (tmp_path / "out/results.jsonl").read_text().splitlines())
    assert {
        r["target"]: (r["verdict"], r["wrong_on"], r["rule"]["name"], r["rule"]["passes"]) for r in rows
    } == {
        "bad-solution": ("unchecked", None, "FlashInfer-Bench", None),
        "other-solution": ("fail", "other-inputs", "FlashInfer-Bench", True),
        "own-submission": ("fail", "own-problem", "GPU MODE", False),
        "right-solution": ("pass", None, "kernelbench.com", True),
    }
    assert "1 wrong on its own problem\n  1 wrong only on other inputs" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("kind", WRONG)
def test_a_failure_of_the_gate_replays_and_exports_until_it_is_fixed(problems, command, tmp_path, kind):
    make = getattr(problems, kind)
    make(WRONG[kind], folder="fuzz/op")
    gate = command(
        "pytest", "fuzz", "-k", "part1", "--warpcheck-cases=32", "--warpcheck-skip-probe=launch-count"
    )
    assert gate.returncode == 1, gate.stdout
    (failure,) = (file.parent for file in tmp_path.glob("reports/*/*/failure.json"))
    assert command("warpcheck", "export", "--save", failure).returncode == 0
    script = ("warpcheck", "emulate", failure / "repro.py")
    assert "are wrong" in command(*script).stderr
    fixed = make(folder="fixed/op").kernel_file
    assert command("warpcheck", "replay", failure).returncode == 1
    assert command("warpcheck", "replay", failure, "--target", fixed).returncode == 0
    make(folder="fuzz/op")
    assert subprocess.run([sys.executable, failure / "repro.py"], check=False).returncode == 0
