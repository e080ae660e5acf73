"""The pytest plugin's entry point.

pytest loads this in every project, so the gate itself is only imported for a run that has one.
"""

from __future__ import annotations

import secrets
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from warpcheck.apps.help import HELP
from warpcheck.apps.schedule import recalled_seconds
from warpcheck.model.errors import WarpcheckError
from warpcheck.model.vocabulary import Verdict

if TYPE_CHECKING:
    from warpcheck.apps.gate import Gate

GATE_FOLDER = "fuzz"
_TYPES: dict[str, Any] = {"budget": float, "cases": int, "seed": int}
_ACTIONS = {"skip-probe": "append", "gradients": "store_true"}
_SHARED = pytest.StashKey[dict[str, Any]]()
_SECONDS = pytest.StashKey[dict[str, float]]()
_GATE: pytest.StashKey[Gate] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("warpcheck", "the warpcheck gate")
    for name, text in HELP.items():
        how = {"action": _ACTIONS[name]} if name in _ACTIONS else {"type": _TYPES.get(name, str)}
        group.addoption(f"--warpcheck-{name}", help=text, default=None, **how)
    group.addoption(
        "--warpcheck-summary", metavar="FILE", help="Append a Markdown summary. Default: $GITHUB_STEP_SUMMARY"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "warpcheck: a part of the warpcheck gate")
    from_controller = getattr(config, "workerinput", {}).get("warpcheck")
    config.stash[_SHARED] = from_controller or {"seed": secrets.randbelow(10**6), "run": secrets.token_hex(6)}
    config.pluginmanager.register(_Results(config))


def _flags(config: pytest.Config) -> dict[str, Any]:
    return {name: config.getoption(f"--warpcheck-{name}") for name in HELP}


def _gate(config: pytest.Config) -> Gate:
    if _GATE not in config.stash:
        from warpcheck.apps.gate import Gate

        config.stash[_GATE] = gate = Gate(config, _flags(config), **config.stash[_SHARED])
        config.add_cleanup(gate.close)
        config.pluginmanager.register(gate)
    return config.stash[_GATE]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """A bad option gets one message, before any worker starts."""
    flags = _flags(config)
    if hasattr(config, "workerinput") or all(value is None for value in flags.values()):
        return None
    from warpcheck.apps.gate import Gate

    try:
        Gate(config, flags, seed=0, run="").settings  # noqa: B018
    except WarpcheckError as error:
        print(f"warpcheck: {error}", file=sys.stderr)
        return Verdict.UNCHECKED.exit_code
    return None


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["warpcheck"] = node.config.stash[_SHARED]
    if node.config.getoption("dist") == "load":
        # Workers must agree on the order, and one that replaces a crashed worker too.
        if _SECONDS not in node.config.stash:
            node.config.stash[_SECONDS] = recalled_seconds(node.config)
        node.workerinput["warpcheck_seconds"] = node.config.stash[_SECONDS]


def _is_gate_file(path: Path, parent: pytest.Collector) -> bool:
    root = parent.config.rootpath
    folders = (
        (root.name, *path.relative_to(root).parts[:-1]) if path.is_relative_to(root) else path.parts[:-1]
    )
    is_named = parent.session.isinitpath(path)
    if GATE_FOLDER not in folders and not (is_named and b"def test" not in path.read_bytes()):
        return False
    from warpcheck.formats.load import is_gate_file

    return is_gate_file(path)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    # pytest itself takes a Python file that the command line names, through the hook below.
    is_taken = file_path.suffix == ".py" and parent.session.isinitpath(file_path)
    is_ours = not is_taken and _is_gate_file(file_path, parent)
    return _gate(parent.config).collector(file_path, parent) if is_ours else None


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_ours = parent.session.isinitpath(module_path) and _is_gate_file(module_path, parent)
    return _gate(parent.config).collector(module_path, parent) if is_ours else None


class _Results:
    """Under xdist the controller collects nothing, and learns of the gate from its first report."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "warpcheck") and not hasattr(self._config, "workerinput"):
            _gate(self._config).take(report)
