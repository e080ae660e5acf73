import json
import subprocess
import sys
from pathlib import Path

import pytest

from warpcheck.formats.batches import LeftOut, find_pairs
from warpcheck.model.errors import WarpcheckError

PAIR = "class Model: pass\nclass ModelNew: pass\n"
RECORDS = [{"ref_code": "a", "custom_code": "b", "task_id": 7}, {"pytorch_code": "c", "triton_code": "d"}]
LINES = "\n".join(map(json.dumps, RECORDS))


def test_a_folder_of_pairs_has_unique_names_and_no_helpers(save, tmp_path):
    for name in ("a.py", "a.txt", "deep/a.py", ".hidden/a.py"):
        save(PAIR, name)
    save("x = 1", "helper.py")
    assert [entry.name for entry in find_pairs(tmp_path)] == ["a", "a-txt", "deep-a"]


def test_a_whole_pair_counts_whatever_its_name_and_other_files_are_named(save, tmp_path):
    for name in ("test_time.py", "ab_test.py", "__under.py", "README.md"):
        save(PAIR, name)
    for name in ("test_it.py", "refusal.txt", "weights.bin"):
        save("x = 1", name)
    entries = find_pairs(tmp_path, None, left_out := LeftOut())
    assert [entry.name for entry in entries] == ["__under", "ab_test", "test_time"]
    assert left_out == LeftOut(3, ["README.md", "refusal.txt", "test_it.py"])


def test_records_in_a_folder_are_named_first_as_left_out_and_results_are_not(save, tmp_path):
    save("x = 1", "a.py")
    save(LINES, "more.jsonl")
    save("{cut short", "more.NDJSON")
    save(json.dumps(RECORDS).encode("utf-16"), "set.json")
    save(LINES, "theirs/results.jsonl")
    save('{"1": {"compiled": true}}', "eval_results.json")
    save('{"format": 1, "target": "a"}', "out/results.jsonl")
    save("", "new/results.jsonl")
    assert list(find_pairs(tmp_path, None, left_out := LeftOut())) == []
    assert left_out == LeftOut(5, ["more.NDJSON", "more.jsonl", "set.json"], records=4)


def test_another_levels_folder_is_no_reference(save, tmp_path):
    save("", "KernelBench/level1/1_Square.py")
    kernel = save("", "runs/level_2_problem_1_sample_0_kernel.py").file
    (entry,) = find_pairs(kernel.parent, tmp_path / "KernelBench/level1")
    assert "no reference for problem 1 of level 2" in entry.problem


@pytest.mark.parametrize("tree", [None, "KernelBench", "KernelBench/level2", "."])
def test_a_run_folder_finds_its_references(save, tmp_path, tree):
    save("", "KernelBench/level2/10_Other.py")
    reference = save("", "KernelBench/level2/1_Conv.py").file
    kernel = save("", "runs/r/level_2_problem_1_sample_0_kernel.py").file
    kernel.with_name("level_2_problem_1_sample_1_kernel.py").symlink_to(kernel)
    kernel.with_name("level_2_problem_1_sample_2_kernel.py").symlink_to("gone.py")
    save("", "runs/r/level_2_problem_3_sample_0_kernel.py")
    first, link, dangling, orphan = find_pairs(kernel.parent, tree and tmp_path / tree)
    assert (first.address.file, first.address.kernel_file, link.address.file) == (
        reference,
        kernel,
        reference,
    )
    assert "link to nothing" in dangling.problem and "no reference for problem 3" in orphan.problem


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        (LINES + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        ("\ufeff" + LINES).encode("utf-16-be"),
        LINES.encode("utf-32"),
        LINES.replace("{", '{"note": "größer", ').encode("cp1252"),
        json.dumps(RECORDS),
        json.dumps({"1": RECORDS[:1], "2": RECORDS[1:]}, indent=2),
    ],
)
def test_records(save, content):
    entries = list(find_pairs(save(content, "set.json").file))
    assert [(e.name, e.address.source, e.address.kernel_source) for e in entries] == [
        ("set-1-7", "a", "b"),
        ("set-2", "c", "d"),
    ]


def test_a_bad_line_is_one_entry(save):
    text = '{"ref_code": \n[1]\n{"ref_code": "a", "custom_code": null}\n' + LINES
    problems = [entry.problem for entry in find_pairs(save(text, "set.jsonl").file)]
    assert "set.jsonl:1: not JSON" in problems[0] and "set.jsonl:2: it has neither" in problems[1]
    assert "set.jsonl:3: `custom_code` holds no code" in problems[2] and problems[3:] == [None, None]


def test_a_long_file_name_keeps_the_lines_apart(save):
    assert len({entry.name for entry in find_pairs(save(LINES, "x" * 200 + ".jsonl").file)}) == 2


def test_a_folder_that_cannot_be_listed_is_one_entry(save, tmp_path, monkeypatch):
    def listing(folder, real=Path.iterdir):
        if folder.name == "shut":
            raise PermissionError
        return real(folder)

    for name in ("shut/a.py", "z.py"):
        save(PAIR, name)
    monkeypatch.setattr(Path, "iterdir", listing)
    shut, other = find_pairs(tmp_path)
    assert (shut.name, shut.problem, other.name) == ("shut", f"{tmp_path / 'shut'} cannot be listed", "z")


def test_a_missing_path(tmp_path):
    with pytest.raises(WarpcheckError, match="does not exist"):
        find_pairs(tmp_path / "gone")


def test_fronts_can_use_it_without_importing_torch():
    code = "import sys, warpcheck.formats.batches; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
