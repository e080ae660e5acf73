import re

import pytest
import typer

from warpcheck.apps.doctor import doctor
from warpcheck.execution.devices import discovery


@pytest.fixture
def examine(monkeypatch, capsys, tmp_path):
    """Gives the exit code, and each check's status and words."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPCHECK_CACHE", str(tmp_path / "cache"))

    def run(device=None, survey=None, **environment):
        monkeypatch.setattr(discovery, "survey", lambda: survey or discovery.Survey())
        for name, value in environment.items():
            monkeypatch.setenv(name, str(value))
        with pytest.raises(typer.Exit) as leaving:
            doctor(device)
        rows = re.findall(r"^(ok|note|PROBLEM) +(\w+) +(.*)", capsys.readouterr().out, re.MULTILINE)
        return leaving.value.exit_code, {name: (status, words) for status, name, words in rows}

    return run


def test_no_gpu_is_a_problem_only_where_one_is_asked_for(examine):
    code, rows = examine()
    assert (code, rows["GPU"][0], rows["compiler"][0]) == (0, "note", "ok")
    assert {"driver", "toolkit", "cache"} < rows.keys()
    code, rows = examine("cuda")
    assert (code, rows["GPU"][0]) == (2, "PROBLEM")


def test_the_configured_device_counts_as_asked_for(examine, write):
    write("pyproject.toml", '[tool.warpcheck]\ndevice = "cuda"')
    code, rows = examine()
    assert (code, rows["GPU"][0]) == (2, "PROBLEM")


@pytest.mark.parametrize(
    ("environment", "name", "fix"),
    [
        ({"CXX": "no-such-compiler"}, "compiler", "named by CXX"),
        ({"CXX": "false"}, "compiler", "Install g++"),
        ({"WARPCHECK_CACHE": "pyproject.toml/cache"}, "cache", "Set WARPCHECK_CACHE"),
        ({"WARPCHECK_CACHE_GIB": "plenty"}, "cache", "a number of GiB"),
        ({}, "project", "`sead` under [tool.warpcheck]"),
    ],
)
def test_each_problem_comes_with_its_fix(examine, write, environment, name, fix):
    write("pyproject.toml", "" if environment else "[tool.warpcheck]\nsead = 1")
    code, rows = examine(**environment)
    assert code == 2
    assert [each for each, (status, _) in rows.items() if status == "PROBLEM"] == [name]
    assert fix in rows[name][1]


def test_an_unusable_gpu_and_a_toolkit_that_torch_does_not_match(examine, write, monkeypatch, tmp_path):
    write("cuda/bin/nvcc", "#!/bin/sh\necho 'Cuda compilation tools, release 11.8, V11.8.89'").chmod(0o755)
    monkeypatch.setattr(discovery, "torch_cuda_version", lambda: "13.0")
    survey = discovery.Survey(("H100",), "torch needs CUDA 13.0, and the driver supports 12")
    code, rows = examine(survey=survey, CUDA_HOME=tmp_path / "cuda")
    assert code == 2
    assert rows["GPU"][0] == rows["toolkit"][0] == "PROBLEM"
    assert "the driver supports 12" in rows["GPU"][1] and "a CUDA 13 toolkit" in rows["toolkit"][1]
    assert examine("emulator", survey)[0] == 0
