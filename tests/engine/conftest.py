import textwrap

import pytest

HEAD = """\
import os, signal, time
import torch
import warpcheck as wc

def reference(x):
    return x.cumsum(-1) * 2

space = wc.Space(dims={"rows": 8, "width": 64}, inputs={"x": wc.tensor("rows width")})
calls = []

def kernel(x):
    out = reference(x)
"""


@pytest.fixture
def faulty(write):
    """A file of one target, `op`, whose kernel runs `fault` after computing the right `out`."""

    def make(fault="pass", *, after="", options=""):
        body = textwrap.indent(textwrap.dedent(fault).strip(), "    ")
        target = f"op = wc.Target(reference=reference, kernel=kernel, space=space, {options})"
        return write("fuzz/op.py", f"{HEAD}{body}\n    return out\n\n{textwrap.dedent(after)}\n{target}\n")

    return make
