import os
import signal
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from warpcheck.execution.workers import spawning
from warpcheck.execution.workers.child import Child, Limits, Stopped
from warpcheck.execution.workers.spawning import ForkServer
from warpcheck.model.errors import WarpcheckError


@pytest.fixture
def waiting_child(write, tmp_path, monkeypatch):
    write(
        "waits.py", "import os\ndef main(channel, _):\n    channel.send(os.getpid())\n    channel.receive()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with ForkServer(()) as server, closing(Child(server.spawn("waits"))) as child:
        yield child, child.receive(Limits(30))


@pytest.mark.parametrize(
    ("number", "words"), [(signal.SIGTERM, "SIGTERM"), (signal.SIGRTMIN + 1, f"signal {signal.SIGRTMIN + 1}")]
)
def test_a_childs_own_death_is_named(waiting_child, number, words):
    child, pid = waiting_child
    os.kill(pid, number)
    with pytest.raises(Stopped, match=f"died of {words}"):
        child.receive(Limits(30))


def test_a_child_that_dies_with_its_server_is_not_blamed(waiting_child):
    child, pid = waiting_child
    psutil.Process(pid).parent().kill()
    with pytest.raises(WarpcheckError, match="fork server has gone"):
        child.receive(Limits(30))


def test_a_relative_cache_stays_put_in_a_child_that_works_elsewhere(write, tmp_path, monkeypatch):
    code = (
        "from warpcheck.toolchain.cache import cache_root\ndef main(channel, _): channel.send(cache_root())"
    )
    folder = write("elsewhere/tells.py", code).parent
    monkeypatch.syspath_prepend(folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPCHECK_CACHE", "cache")
    with ForkServer(()) as server, closing(Child(server.spawn("tells", directory=folder))) as child:
        assert child.receive(Limits(30)) == tmp_path / "cache"


def test_bytecode_is_kept_in_the_cache_only_where_torch_has_none(monkeypatch, tmp_path):
    cached = tmp_path / "torch.pyc"
    monkeypatch.setattr("importlib.util.find_spec", lambda _: SimpleNamespace(cached=str(cached)))
    monkeypatch.setenv("WARPCHECK_CACHE", str(tmp_path))
    environment = spawning._bytecode_environment.__wrapped__
    assert environment() == {"PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    cached.touch()
    assert environment() == {}
