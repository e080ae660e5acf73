import shutil

import pytest

from warpcheck.model.vocabulary import Verdict


def test_a_failure_of_format_1_replays_with_its_own_tensors(check, format_1, finding):
    result = check(format_1 / "fuzz" / "running_sum.py", root=format_1, replay=[finding.path])
    (again,) = result.findings
    assert (result.verdict, result.notes, again.id) == (Verdict.FAIL, [], finding.id)
    assert again.diagnostics.expected == pytest.approx(finding.diagnostics.expected, rel=1e-12)


@pytest.mark.parametrize("arguments", [["replay"], ["accept", "--reason", "old"], ["report"], ["export"]])
def test_a_newer_format_is_refused_clearly(command, format_1, tmp_path, arguments):
    shutil.copytree(format_1, tmp_path, dirs_exist_ok=True)
    (record,) = tmp_path.rglob("failure.json")
    record.write_text('{"format": 2, "the rest": "is unknown"}')
    ran = command("warpcheck", *arguments, "reports")
    assert ran.returncode == 2
    assert "saved in format 2 by a newer warpcheck" in ran.stderr and "Traceback" not in ran.stderr
