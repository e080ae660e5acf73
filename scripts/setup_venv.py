"""Installs this checkout, with the named extras, into `.venv`.

The new environment sees the packages of the one that runs this script, even where that is a virtual
environment itself. So a torch that is already there is used, and nothing needs a network if nothing is
missing.
"""

import site
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
# Named to come last, so that this checkout wins over another one that is installed there.
INHERITED = Path(sysconfig.get_path("purelib", "venv", {"base": str(VENV)})) / "zz-inherited.pth"
TORCH = "torch==2.13.0"
SETUPTOOLS = "setuptools>=77"
HAS_TORCH = (
    "import importlib.metadata as m; assert tuple(map(int, m.version('torch').split('.')[:2])) >= (2, 11)"
)


def create() -> None:
    venv.create(VENV, symlinks=True, with_pip=find_spec("pip") is None)
    inherited = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    lines = (f"import site; site.addsitedir({folder!r})\n" for folder in inherited)
    INHERITED.write_text("".join(lines))


def succeeds(*arguments: str) -> bool:
    return subprocess.run([PYTHON, *arguments], capture_output=True, check=False).returncode == 0


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        print(
            "warpcheck needs Python 3.11 or later. Name one with `make PYTHON=python3.12`.", file=sys.stderr
        )
        return 2
    if not (PYTHON.exists() and succeeds("-m", "pip", "--version")):
        if find_spec("pip") is None and find_spec("ensurepip") is None:
            print("This Python has no pip. On Debian and Ubuntu, install python3-venv.", file=sys.stderr)
            return 2
        create()
    project = f"{ROOT}[{','.join(sys.argv[1:])}]" if sys.argv[1:] else str(ROOT)
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # pip's isolated build would see the inherited setuptools too, and prefer it however old it is.
    editable = [*install, "--no-build-isolation", "--editable", project]
    if succeeds(*editable, "--no-index"):
        return 0
    first = [*install, SETUPTOOLS, *([] if succeeds("-c", HAS_TORCH) else [TORCH])]
    return subprocess.call([PYTHON, *first]) or subprocess.call([PYTHON, *editable])


if __name__ == "__main__":
    sys.exit(main())
