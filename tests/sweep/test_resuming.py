import json
import random
import time
from contextlib import suppress
from pathlib import Path

import psutil

from warpcheck.apps.sweep.sources import read_sources
from warpcheck.model.address import Address
from warpcheck.store import failures

QUICK = {"program": [str(Path(__file__).with_name("quick_sweep.py"))]}


def whole_rows(sweeps):
    rows = []
    for line in sweeps.results.read_text().splitlines() if sweeps.results.exists() else ():
        with suppress(ValueError):
            rows.append(json.loads(line))
    return rows


def test_kills_at_random_moments_lose_nothing_and_repeat_nothing(sweeps, pairs, write):
    names = [f"pair{number}" for number in range(100)]
    for name in names:
        write(f"pairs/{name}.py", pairs.pair(pairs.wrong))
    chance, recorded = random.Random(0), []
    for _ in range(6):
        wanted = min(len(whole_rows(sweeps)) + chance.randrange(15), len(names))
        process = sweeps.start("pairs", **QUICK)
        sweeps.wait_until(lambda wanted=wanted: len(whole_rows(sweeps)) >= wanted)
        time.sleep(chance.random() / 100)
        process.kill()
        process.communicate()
        recorded += whole_rows(sweeps)
        if sweeps.results.exists() and chance.random() < 0.5:
            with sweeps.results.open("a") as file:
                file.write('{"format": 1, "target": "pair99", "dev')
    assert sweeps.run("pairs", **QUICK).returncode == 1
    rows = sweeps.rows()
    assert sorted(rows) == sorted(names)
    # Each row names the process that made it.
    assert all(rows[row["target"]] == row for row in recorded)
    assert len({row["notes"][0] for row in rows.values()}) > 1
    assert len({row["seed"] for row in rows.values()}) == 1
    saved = failures.failure_folders(sweeps.folder / "out")
    assert sorted(map(str, saved)) == sorted(row["findings"][0]["path"] for row in rows.values())
    assert all(failures.load(folder).tensors() == b"tensors" for folder in saved)


def test_stopping_during_a_check_leaves_no_process_and_no_row(sweeps, pairs, write, tmp_path):
    stall, started = write("stall", ""), tmp_path / "started"
    waits = f"open({str(started)!r}, 'w').close()\nwhile os.path.exists({str(stall)!r}): time.sleep(0.01)"
    write("pairs/slow.py", pairs.pair(pairs.right, waits))
    process = sweeps.start("pairs")
    sweeps.wait_until(started.exists)
    family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    assert "The same command resumes it" in process.communicate()[1]
    assert process.returncode == 130
    assert not any(each.is_running() for each in family)
    assert sweeps.rows() == {}


def test_new_options_replace_rows_and_unchecked_ones_can_be_retried(sweeps, pairs, write):
    write("pairs/one.py", pairs.pair(pairs.wrong))
    write("pairs/level_1_problem_1_sample_0_kernel.py", pairs.kernel(pairs.wrong))

    def resumed(*options):
        return json.loads(sweeps.run("pairs", "--json", *options, **QUICK).stdout)["resumed"]

    assert resumed() == 0
    assert resumed("--retry-unchecked") == 1
    assert resumed("--fail-on", "extreme") == 0
    write("tree/level1/1_relu.py", pairs.reference)
    assert resumed("--fail-on", "extreme", "--references", "tree", "--jobs", "1") == 1
    assert list(sweeps.verdicts().values()) == ["fail", "fail"]


def test_a_kernel_is_made_of_the_files_that_it_names(pairs, write, tmp_path):
    file = write("pair.py", pairs.pair(pairs.right, "from helpers import launch as run, tiles"))
    parts = [
        write("helpers/__init__.py", ""),
        write("helpers/launch.py", "from . import sizes\nload(sources=['op.cu'])\nopen('tiles.json')"),
        write("helpers/tiles.json", '"other.py"'),
        write("helpers/sizes.py", ""),
        write("helpers/op.cu", '#include "../common.cuh"'),
        write("common.cuh", ""),
    ]
    write("other.py", "")
    address = Address(root=tmp_path, file=file)
    assert set(read_sources(address).files) == {file, *parts}
    as_text = Address(root=tmp_path, file=tmp_path / "line.py", source=file.read_text())
    assert set(read_sources(as_text).files) == set(parts)
    digests = {read_sources(address).digest}
    for part in parts:
        part.write_text(part.read_text() + "\n")
        digests.add(read_sources(address).digest)
    assert len(digests) == 1 + len(parts)


def test_a_name_too_long_for_a_folder_is_cut(sweeps, pairs, write):
    for ending in "ab":
        write(f"pairs/{'核' * 60}/{'核' * 60}{ending}.py", pairs.pair(pairs.wrong))
    assert sweeps.run("pairs", **QUICK).returncode == 1
    assert len(failures.failure_folders(sweeps.folder / "out")) == len(sweeps.rows()) == 2


def test_a_folder_in_another_project_has_that_projects_root(sweeps, pairs, write, tmp_path):
    write("ours/pyproject.toml", "")
    write("theirs/one.py", pairs.pair(pairs.wrong))
    sweeps.folder = tmp_path / "ours"
    sweeps.run("../theirs", **QUICK)
    (folder,) = failures.failure_folders(tmp_path / "ours")
    assert failures.load(folder).address.root == tmp_path / "theirs"


def test_a_line_that_goes_bad_loses_its_failures(sweeps, pairs, write):
    for kernel, saved in ((pairs.kernel(pairs.wrong), 1), (None, 0)):
        write("batch.jsonl", json.dumps({"ref_code": pairs.reference, "custom_code": kernel}))
        sweeps.run("batch.jsonl", **QUICK)
        assert len(failures.failure_folders(sweeps.folder / "out")) == saved


def test_an_accepted_failure_passes_in_the_next_run(sweeps, pairs, write):
    write("pairs/one.py", pairs.pair(pairs.wrong))
    assert sweeps.run("pairs", "--no-kernelbench").returncode == 1
    (folder,) = failures.failure_folders(sweeps.folder / "out")
    failures.accept(folder, "known")
    assert sweeps.run("pairs", "--no-kernelbench").returncode == 0
    assert [(f["accepted"], f["path"]) for f in sweeps.rows()["one"]["findings"]] == [("known", str(folder))]
    assert json.loads(sweeps.run("pairs", "--json", "--no-kernelbench").stdout)["resumed"] == 1


def test_a_moved_batch_gets_failures_that_name_its_new_place(sweeps, pairs, write, tmp_path):
    write("pairs/one.py", pairs.pair(pairs.wrong))
    sweeps.run("pairs", **QUICK)
    (tmp_path / "pairs").rename(tmp_path / "moved")
    sweeps.run("moved", **QUICK)
    (folder,) = failures.failure_folders(tmp_path / "out")
    assert failures.load(folder).address.file == tmp_path / "moved/one.py"
    assert sweeps.rows()["one"]["source"]["file"] == str(tmp_path / "moved/one.py")


def test_sweeps_that_share_their_reports_keep_each_others_failures(sweeps, pairs, write, tmp_path):
    for batch, comment in (("first", ""), ("second", ""), ("second", "# changed")):
        write(f"{batch}/one.py", pairs.pair(pairs.wrong, comment))
        sweeps.run(batch, "--out", f"{batch}-out", "--reports", "shared", **QUICK)
    saved = map(failures.load, failures.failure_folders(tmp_path / "shared"))
    assert sorted(each.address.file.parent.name for each in saved) == ["first", "second"]
