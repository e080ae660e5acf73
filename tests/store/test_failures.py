import json
import shutil

import pytest

from warpcheck.model.address import Address
from warpcheck.model.case import Case
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.finding import Finding
from warpcheck.model.vocabulary import Kind, Reach, Severity, Trigger
from warpcheck.store import failures


def save(root, size, run, file="fuzz/op.py", reach=Reach.NEARBY):
    finding = Finding(
        id="abc123",
        target="op",
        kind=Kind.MISMATCH,
        triggers=(Trigger.SIZE,),
        involved=("n",),
        reach=reach,
        severity=Severity.FAIL,
        device="emulator",
        case=Case(dims={"n": size}, dtype="float32"),
        title="wrong values",
        message="out differs",
    )
    address = Address(root=root, file=root / file, name="op")
    return failures.save(
        failures.SavedFailure(folder=root / "reports" / "op", finding=finding, address=address, run=run),
        b"data",
    )


def sizes(root):
    return [failures.load(folder).finding.case.dims["n"] for folder in failures.failure_folders(root)]


def test_one_run_keeps_the_smaller_case(tmp_path):
    assert len({save(tmp_path, size, "run") for size in (9, 4, 7)}) == 1
    assert sizes(tmp_path) == [4]
    assert len(list((tmp_path / "reports" / "op").iterdir())) == 1


def test_one_run_keeps_the_nearer_case_though_it_is_larger(tmp_path):
    assert save(tmp_path, 9, "run", reach=Reach.DECLARED) == save(tmp_path, 4, "run")
    assert sizes(tmp_path) == [9]


def test_what_an_earlier_run_saved_is_never_replaced(tmp_path):
    first = save(tmp_path, 9, "first")
    assert save(tmp_path, 9, "second") == first
    assert save(tmp_path, 4, "second").name == "mismatch-abc123-2"
    assert save(tmp_path, 9, "second", file="fuzz/other.py").name == "mismatch-abc123-3"
    assert sizes(tmp_path) == [9, 4, 9]


def test_a_saved_failure_follows_its_project_to_another_folder(tmp_path):
    save(tmp_path / "here", 9, "run")
    shutil.move(tmp_path / "here", tmp_path / "there")
    (folder,) = failures.failure_folders(tmp_path)
    assert failures.load(folder).address.file == tmp_path / "there" / "fuzz" / "op.py"


@pytest.mark.parametrize(
    "change",
    [
        lambda data: [],
        lambda data: data | {"format": "one"},
        lambda data: data | {"address": None},
        lambda data: data | {"precision": "rough"},
        lambda data: data | {"finding": data["finding"] | {"kind": "odd"}},
        lambda data: data | {"finding": data["finding"] | {"case": {"dims": {"n": "9"}, "dtype": "float32"}}},
    ],
)
def test_a_damaged_record_is_named(tmp_path, change):
    record = save(tmp_path, 9, "run") / "failure.json"
    record.write_text(json.dumps(change(json.loads(record.read_text()))))
    with pytest.raises(WarpcheckError, match=r"failure\.json is damaged"):
        failures.load(record.parent)


def test_a_failed_write_leaves_the_old_case_whole(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    save(tmp_path, 9, "run")
    monkeypatch.setattr(failures, "write_atomically", full_disk)
    with pytest.raises(WarpcheckError, match="No space left"):
        save(tmp_path, 4, "run")
    assert sizes(tmp_path) == [9]
    assert len(list((tmp_path / "reports" / "op").iterdir())) == 1
