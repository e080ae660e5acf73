import shutil
from pathlib import Path

import pytest

# Their gates are red on purpose.
collect_ignore_glob = ["release_*"]


@pytest.fixture
def project(tmp_path):
    """`project("failing")` copies one of the release's projects into `tmp_path`, where commands run."""

    def copy(name):
        shutil.copytree(Path(__file__).with_name("release_0_1") / name, tmp_path, dirs_exist_ok=True)
        return tmp_path

    return copy
