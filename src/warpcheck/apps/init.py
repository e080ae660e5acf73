"""`warpcheck init`."""

from pathlib import Path
from typing import Annotated

import typer

from warpcheck.model.errors import WarpcheckError
from warpcheck.report.findings import plain, shown_path

STARTER = Path(__file__).with_name("starter")
# With this suffix no tool takes them for our own modules, and git and setuptools keep a `.gitignore`.
_SUFFIX = ".in"
_NEXT = """
Run the gate{where}:  pytest fuzz/ -n auto
It needs no GPU. If it cannot start, `warpcheck doctor` says why."""


def _files(folder: Path) -> dict[Path, Path]:
    """Where each of the starter's files goes."""
    found = {}
    for source in sorted(STARTER.rglob(f"*{_SUFFIX}")):
        name = source.name.removesuffix(_SUFFIX).replace("gitignore", ".gitignore")
        path = folder / source.parent.relative_to(STARTER) / name
        # A folder of the user's that works as a namespace package stays one.
        if name != "__init__.py" or path.exists() or not any(path.parent.glob("*.py")):
            found[path] = source
    return found


def _is_other_code(path: Path, source: Path) -> bool:
    is_operator = path.stem == "rms_norm" and path.parent.name != "fuzz"
    return is_operator and path.is_file() and path.read_bytes() != source.read_bytes()


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The project's root.")] = Path(),
) -> None:
    """Write the five folders, with one working CUDA operator. No file is ever overwritten."""
    files = _files(folder)
    for parent in dict.fromkeys([folder, *(path.parent for path in files)]):
        if (parent.exists() or parent.is_symlink()) and not parent.is_dir():
            raise WarpcheckError(f"{parent} is in the way: it must be a folder. Nothing was written.")
        if parent != folder and (module := parent.with_suffix(".py")).is_file() and not parent.exists():
            raise WarpcheckError(f"a folder `{parent.name}` would hide {module}. Nothing was written.")
    for path, source in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(source.read_bytes())
            print(plain(f"wrote  {shown_path(path)}"))
        except FileExistsError:
            print(plain(f"kept   {shown_path(path)}, which was there"))
    if differing := [path for path, source in files.items() if _is_other_code(path, source)]:
        names = ", ".join(map(shown_path, differing))
        print(plain(f"\nThe starter's other files import {names}, which you have changed or had already."))
    if (folder / "pyproject.toml").exists() or (folder / "setup.py").exists():
        print("\nIf setuptools finds your packages by itself, list them now: it refuses several at the top.")
    print(plain(_NEXT.format(where="" if folder.resolve() == Path.cwd() else f" in {shown_path(folder)}")))
