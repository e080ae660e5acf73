from pathlib import Path

import pytest

from warpcheck.store import failures

# Its gate is red on purpose.
collect_ignore = ["format_1"]


@pytest.fixture
def format_1():
    """A project with a failure as the first release saved it. Never make it again: it must keep working."""
    return Path(__file__).with_name("format_1")


@pytest.fixture
def finding(format_1):
    (folder,) = failures.failure_folders(format_1 / "reports")
    return failures.load(folder).finding
