"""`warpcheck report`."""

from pathlib import Path
from typing import Annotated

import typer

from warpcheck.apps.running import complain
from warpcheck.model.errors import WarpcheckError
from warpcheck.report.findings import plain, shown_path
from warpcheck.store.files import write_atomically


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A reports folder, or a sweep's --out.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: DIR/report.html")] = None,
) -> None:
    """Write one HTML page that works offline: each failure with its charts, and what was covered."""
    # No other command should wait for jinja2.
    from warpcheck.report.html import render
    from warpcheck.report.html_contents import read_contents

    if not folder.is_dir():
        raise WarpcheckError(f"{folder} {'is no folder' if folder.exists() else 'does not exist'}")
    contents = read_contents(folder.absolute())
    for problem in contents.problems:
        complain(problem)
    if not contents.entries:
        raise WarpcheckError(f"{folder} holds no result and no saved failure to show")
    page = out or folder / "report.html"
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(page, render(contents, shown_path(folder)).encode())
    except OSError as error:
        raise WarpcheckError(
            f"cannot write {page}: {error.strerror}. Name another file with --out."
        ) from None
    print(plain(shown_path(page)))
