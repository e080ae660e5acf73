import pytest
from torch.utils import cpp_extension

from warpcheck.toolchain import failures, library


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPCHECK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def restored_loaders(monkeypatch):
    """Undoes `build_extensions_with` and `stub_builds` after the test."""
    for owner, name in ((cpp_extension, "load"), (cpp_extension, "load_inline"), (library, "_builder")):
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setattr(failures, "_last", None)
