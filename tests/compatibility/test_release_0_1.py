import json
from pathlib import Path

import pytest

from warpcheck.model.json import from_json, to_json
from warpcheck.model.result import Result
from warpcheck.store import failures, runs

RELEASE = Path(__file__).with_name("release_0_1")
SAVED = failures.failure_folders(RELEASE)
OPTIONS = ("--device", "emulator", "--cases", "60")


def name_of(folder):
    return folder.parent.name


def test_the_data_is_all_here():
    expected = {"size", "layout", "nan", "earlier", "gain", "odd_length", "tied_sizes", "wrong"}
    assert set(map(name_of, SAVED)) == expected
    assert len(list(RELEASE.glob("*/reports/.runs/*.json"))) == 7


@pytest.mark.parametrize("folder", SAVED, ids=name_of)
def test_a_saved_failure_is_saved_again_byte_for_byte(folder, project):
    name, *inside = folder.relative_to(RELEASE).parts
    copy = project(name).joinpath(*inside)
    saved = failures.load(copy)
    tensors = saved.tensors()
    copy.rename(copy.with_name("moved"))
    again = failures.save(failures.SavedFailure(**vars(saved) | {"folder": copy.parent}), tensors)
    assert again == copy
    for file in (failures.RECORD, failures.TENSORS):
        assert (again / file).read_bytes() == (folder / file).read_bytes()


@pytest.mark.parametrize("name", ["failing", "accepted"])
def test_records_of_runs_open_whole(name):
    reports = RELEASE / name / "reports"
    stored = [file.read_text() for file in sorted(reports.glob(".runs/*.json"))]
    assert [json.dumps(to_json(result)) for result in runs.latest(reports)] == stored


def test_rows_of_a_sweep_open_whole():
    for line in (RELEASE / "sweep" / "out" / "results.jsonl").read_text().splitlines():
        row = json.loads(line)
        assert to_json(from_json(Result, row)).items() <= row.items()


@pytest.mark.parametrize("folder", SAVED, ids=name_of)
def test_a_saved_failure_replays_with_its_own_tensors(folder, check):
    saved = failures.load(folder)
    old, address = saved.finding, saved.address
    where = {"name": address.name, "root": address.root, "device": "emulator"}
    result = check(address.file, replay=[folder], pytorch=True, **where)
    (again,) = result.findings
    assert (result.notes, result.problems) == ([], [])
    assert (again.id, again.kind, again.case, again.accepted) == (old.id, old.kind, old.case, old.accepted)
    assert again.diagnostics.expected == pytest.approx(old.diagnostics.expected, rel=1e-12)
    assert result.verdict == ("pass" if old.accepted else "fail")


def test_exported_scripts_show_the_faults(project, command, write):
    root = project("failing")
    exported = command("warpcheck", "export", "reports", "--save", "--device", "emulator")
    assert exported.returncode == 0, exported.stderr
    # In one process, since each would take seconds to import torch.
    write(
        "run_all.py",
        """
        import glob, runpy
        for script in glob.glob("reports/*/*/repro.py"):
            try:
                runpy.run_path(script)
            except AssertionError as error:
                print("RAISED", error)
        """,
    )
    ran = command("run_all", PYTHONPATH=str(root))
    raised = [line for line in ran.stdout.splitlines() if line.startswith("RAISED")]
    assert len(raised) == 5 and all(line.endswith("are wrong") for line in raised), ran.stdout + ran.stderr


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", ["odd_length", "tied_sizes"])
def test_an_accepted_failure_stays_accepted(name, seed, project, check):
    file = project("accepted") / "fuzz" / "known.py"
    result = check(file, name=name, seed=seed, cases=60, pytorch=True, device="emulator")
    assert result.verdict == "pass", result.findings
    assert {finding.accepted for finding in result.findings} == {"known, and not yet fixed"}
    assert not [note for note in result.notes if "accepted" in note]


def test_a_sweep_resumes_without_checking_again_and_is_reported(project, command):
    out = project("sweep") / "out"
    rows = (out / "results.jsonl").read_bytes()
    swept = command("warpcheck", "sweep", "pairs", "--out", "out", "--json", *OPTIONS)
    summary = json.loads(swept.stdout)
    assert (swept.returncode, summary["resumed"]) == (1, 3)
    assert summary["verdicts"] == {"pass": 1, "fail": 1, "unchecked": 1}
    assert (out / "results.jsonl").read_bytes() == rows
    reported = command("warpcheck", "report", "out")
    assert (reported.returncode, reported.stderr) == (0, "")
    assert "warpcheck replay out/reports/wrong/mismatch-303468" in (out / "report.html").read_text()


def test_a_folder_of_reports_is_reported(project, command):
    reports = project("failing") / "reports"
    reported = command("warpcheck", "report", "reports")
    assert (reported.returncode, reported.stderr) == (0, "")
    page = (reports / "report.html").read_text()
    assert "5 fail" in page and page.count("warpcheck replay reports/") == 5


def test_the_project_that_init_wrote_passes_its_gate(project, command):
    project("starter")
    ran = command(
        "pytest", "fuzz/", "--warpcheck-device=emulator", "--warpcheck-cases=10", "--warpcheck-seed=0"
    )
    assert ran.returncode == 0 and "PASS rms_norm" in ran.stdout, ran.stdout
