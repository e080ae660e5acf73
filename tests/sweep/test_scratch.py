import os
import subprocess
import sys
import tempfile

from warpcheck.apps.sweep import machine
from warpcheck.apps.sweep.scratch import scratch_folder

KILLED = """
import os, sys
from warpcheck.apps.sweep.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "link").symlink_to(sys.argv[1])
    os.kill(os.getpid(), 9)
"""


def test_a_killed_sweeps_folder_is_removed_by_the_next_and_no_other_is(write, tmp_path, monkeypatch):
    users = write("tmp/warpcheck-clone/lock", "")
    temporary = tmp_path / "tmp"
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setattr(machine, "start_server", lambda: None)
    environment = os.environ | {"TMPDIR": str(temporary)}
    subprocess.run([sys.executable, "-c", KILLED, users.parent], env=environment, check=False)
    with scratch_folder() as in_use:
        assert len(list(temporary.iterdir())) == 3
        machine.Machine("emulator").close()
        assert set(temporary.iterdir()) == {users.parent, in_use}
    assert list(temporary.rglob("*")) == [users.parent, users]
