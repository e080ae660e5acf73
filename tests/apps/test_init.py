"""tests/docs runs the gate on what `init` writes."""

import pytest

FOLDERS = {"references", "kernels", "strategies", "fuzz", "reports"}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_writes_five_folders_and_never_overwrites(command, tmp_path):
    project = tmp_path / "a new" / "project"
    assert command("warpcheck", "init", project).returncode == 0
    assert {path.name for path in project.iterdir()} == FOLDERS
    (project / "kernels" / "rms_norm.cu").write_text("// mine")
    before = contents(project)
    (project / "fuzz" / "rms_norm.py").unlink()
    again = command("warpcheck", "init", cwd=project)
    assert again.returncode == 0
    assert contents(project) == before
    assert again.stdout.count("wrote") == 1 and "kept   kernels/rms_norm.cu" in again.stdout


def test_a_namespace_package_stays_one(write, command, tmp_path):
    write("kernels/mine.py", "")
    command("warpcheck", "init")
    assert not (tmp_path / "kernels" / "__init__.py").exists()
    assert (tmp_path / "kernels" / "rms_norm.py").exists()


@pytest.mark.parametrize(("name", "words"), [("reports", "is in the way"), ("kernels.py", "would hide")])
def test_it_writes_nothing_where_a_file_is_in_the_way(write, command, tmp_path, name, words):
    file = write(name, "mine")
    ran = command("warpcheck", "init")
    assert ran.returncode == 2 and words in ran.stderr
    assert list(tmp_path.iterdir()) == [file]
