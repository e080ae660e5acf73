import os
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from warpcheck.apps.sweep import coordinator
from warpcheck.apps.sweep.journal import open_journal
from warpcheck.apps.sweep.task import Effort, unchecked
from warpcheck.formats.batches import find_pairs
from warpcheck.model.settings import Settings


def test_the_listener_hears_of_the_oldest_kernel_under_way(pairs, write, tmp_path, monkeypatch):
    monkeypatch.setattr(coordinator, "_SECONDS_BETWEEN_LOOKS", 0)
    for name in "ab":
        write(f"pairs/{name}.py", pairs.pair(pairs.right))
    settings = Settings(device="emulator", device_label="emulator", seed=0, reports=tmp_path / "reports")
    futures, heard = {}, []

    def finish(name, _seconds):
        heard.append(name)
        futures[name].set_result(unchecked(name, settings, "no reason"))

    workers = SimpleNamespace(capacity=2, submit=lambda task: futures.setdefault(task.name, Future()))
    listener = SimpleNamespace(waiting=finish, recorded=lambda row: None)
    with open_journal(tmp_path / "out") as journal:
        work = coordinator.Coordinator(journal, settings, Effort())
        work.run(find_pairs(tmp_path / "pairs"), workers, listener)
    assert heard == ["a", "b"]


@pytest.fixture
def sweep(tmp_path):
    """Sweeps `pairs`, where `check()` gives a row's problem. Returns how many rows held, and `one`'s."""
    settings = Settings(device="emulator", device_label="emulator", seed=0, reports=tmp_path / "reports")

    def run(check):
        def submit(task):
            future = Future()
            future.set_result(unchecked(task.name, settings, check()))
            return future

        with open_journal(tmp_path / "out") as journal:
            work = coordinator.Coordinator(journal, settings, Effort())
            work.survey(find_pairs(tmp_path / "pairs"))
            resumed = work.summary.verdicts.total()
            listener = SimpleNamespace(waiting=lambda *_: None, recorded=lambda row: None)
            work.run(find_pairs(tmp_path / "pairs"), SimpleNamespace(capacity=2, submit=submit), listener)
            return resumed, journal.row("one")

    return run


def rewrite(file, text):
    """As `cp -p` does. The file system's clock is coarse, so this waits for its next tick."""
    before = file.stat()
    while file.read_text() != text or file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_text(text)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("edited", ["one.py", "op.cu"])
@pytest.mark.parametrize("is_undone", [False, True])
def test_a_file_that_is_edited_under_way_is_checked_again(edited, is_undone, sweep, pairs, write, tmp_path):
    write("pairs/one.py", pairs.pair(pairs.right, "'op.cu'  # old"))
    write("pairs/op.cu", "// old")
    file = tmp_path / "pairs" / edited
    old, seen = file.read_text(), []

    def check():
        if not seen:
            rewrite(file, old.replace("old", "new"))
        seen.append(file.read_text())
        if is_undone and len(seen) == 1:
            rewrite(file, old)
        return seen[-1]

    assert sweep(check)[1]["problems"] == [file.read_text()]
    assert sweep(check)[0] == 1
    rewrite(file, old)
    assert sweep(check)[1]["problems"] == [old]


def test_a_row_whose_files_never_rest_says_so_and_is_not_resumed(sweep, pairs, write):
    file = write("pairs/one.py", pairs.pair(pairs.right))
    (note,) = sweep(lambda: rewrite(file, file.read_text()) or "first")[1]["notes"]
    assert "changed during each of two checks" in note
    resumed, row = sweep(lambda: "second")
    assert (resumed, row["problems"], row["notes"]) == (0, ["second"], [])


def test_a_file_that_is_deleted_under_way_is_unchecked(sweep, pairs, write):
    file = write("pairs/one.py", pairs.pair(pairs.right))
    assert sweep(lambda: file.unlink() or "judged")[1]["problems"][0].startswith(f"cannot read {file}")
