import sys
import textwrap

import pytest

from warpcheck.formats.load import load_subjects
from warpcheck.model.address import Address
from warpcheck.model.space import Rules


@pytest.fixture(autouse=True)
def _forget_imports(tmp_path, monkeypatch):
    """Loading puts a file's folder on the path, and its siblings among the modules."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def save(tmp_path):
    def write(content, name="pair.py", kernel=None):
        def put(text, file):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
            return file

        kernel_file = None if kernel is None else put(kernel, tmp_path / "kernel.py")
        return Address(root=tmp_path, file=put(content, tmp_path / name), kernel_file=kernel_file)

    return write


@pytest.fixture
def infer(save):
    """The rules and notes of a reference that is given as its few lines that matter."""

    def from_parts(constants, inputs, *, forward="x: x * 2", init=": pass", arguments=""):
        (init_names, build), (names, result) = init.split(":", 1), forward.split(":", 1)
        text = "\n".join([
            "import torch", "from torch import nn", "import torch.nn.functional as F",
            "class Model(nn.Module):",
            f"    def __init__(self, {init_names}): super().__init__(); {build}",
            f"    def forward(self, {names}): return {result}",
            constants,
            f"def get_inputs(): {inputs if 'return' in inputs else f'return [{inputs}]'}",
            f"def get_init_inputs(): return [{arguments}]",
        ])  # fmt: skip
        (subject,) = load_subjects(save(text))
        return Rules(subject.target.space), "\n".join(subject.notes)

    return from_parts
