import shutil
from pathlib import Path

import pytest

from warpcheck.model.vocabulary import Verdict
from warpcheck.report.results import result_text

FORMAT_1 = Path(__file__).parents[1] / "report" / "format_1"


@pytest.fixture
def gate(check, command, tmp_path):
    """Runs the gate of a project whose one known failure is accepted, after an edit to its kernel."""
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    accepted = command("warpcheck", "accept", "reports", "--reason", "Only short rows ship.")
    assert accepted.returncode == 0 and accepted.stdout.startswith("Accepted reports/running_sum/mismatch-")
    file = tmp_path / "fuzz" / "running_sum.py"

    def run(old="", new=""):
        file.write_text(file.read_text().replace(old, new))
        return check(file, cases=60)

    return run


def test_an_accepted_failure_passes_and_stays_visible(gate):
    result = gate()
    assert result.verdict is Verdict.PASS
    text = result_text(result)
    assert "ACCEPTED running_sum: wrong values when seq_len is 17" in text
    assert "Only short rows ship." in text and "1 accepted" in text


def test_another_fault_still_fails(gate):
    result = gate("chunk.cumsum(1)", "chunk.cumsum(1) + (not x.is_contiguous())")
    assert result.verdict is Verdict.FAIL
    assert {(f.triggers, bool(f.accepted)) for f in result.findings} == {
        (("size",), True),
        (("layout",), False),
    }


def test_one_that_is_fixed_says_so(gate):
    result = gate("x.split(16, dim=1)", "[x]")
    assert (result.verdict, result.findings) == (Verdict.PASS, [])
    assert any("is fixed; delete its accepted.txt" in note for note in result.notes)


@pytest.mark.parametrize("reason", [[], ["--reason", " "]])
def test_it_needs_a_reason(command, tmp_path, reason):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    ran = command("warpcheck", "accept", "reports", *reason)
    assert ran.returncode == 2 and "--reason" in ran.stderr
    assert not list(tmp_path.rglob("accepted.txt"))
