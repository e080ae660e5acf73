"""The emulator's C++ is formatted, and compiles without a warning."""

import shutil
import subprocess
import sysconfig

import pytest

from warpcheck.emulator.compiler import COMMON_FLAGS, INCLUDE, PACKAGE
from warpcheck.toolchain.plain_bindings import torch_flags

SOURCES = sorted([*PACKAGE.rglob("*.h"), *PACKAGE.rglob("*.cpp")])
# These need all of torch's headers, which take a minute. The extensions' tests compile them.
NEEDS_TORCH = ("torch",)


def assert_quiet(command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_formatting():
    tool = shutil.which("clang-format", path=sysconfig.get_path("scripts"))
    if tool is None:
        pytest.skip("clang-format is not installed in this environment")
    assert_quiet([tool, "--dry-run", "--Werror", *SOURCES])


@pytest.mark.parametrize("part", ["runtime", "headers"])
def test_no_warnings(compiler_path, part):
    headers = [path for path in SOURCES if path.is_relative_to(INCLUDE) and path.name != "half_family.h"]
    headers = [path for path in headers if not path.name.startswith(NEEDS_TORCH)]
    files = sorted(PACKAGE.glob("runtime/*.cpp")) if part == "runtime" else headers
    flags = [*COMMON_FLAGS, *torch_flags(), "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-x", "c++", "-"]
    assert_quiet([compiler_path, *flags], "".join(f'#include "{path}"\n' for path in files))
