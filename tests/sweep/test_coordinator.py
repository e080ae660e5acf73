from concurrent.futures import Future
from types import SimpleNamespace

from warpcheck.core.settings import Settings
from warpcheck.fronts.sweep import coordinator
from warpcheck.fronts.sweep.journal import open_journal
from warpcheck.fronts.sweep.task import Effort, unchecked
from warpcheck.loading.batches import find_pairs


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
