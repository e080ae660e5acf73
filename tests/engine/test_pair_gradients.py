"""A pair whose kernel has a backward pass gets its gradients checked without being asked."""

import pytest

from warpcheck.formats.backward import defines_backward
from warpcheck.formats.script import read_script

PAIR = """
    import torch

    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, table):
            ctx.save_for_backward(table)
            return x * table

        @staticmethod
        def backward(ctx, upstream):
            {backward}

    class Model(torch.nn.Module):
        def forward(self, x, table):
            return x * table

    class ModelNew(torch.nn.Module):
        def forward(self, x, table):
            return Scaled.apply(x, table)

    def get_inputs():
        return [torch.randn(6, 8), torch.randn(6, 8, requires_grad={is_marked})]
"""
RIGHT = "return upstream * ctx.saved_tensors[0], None"


@pytest.mark.parametrize(
    ("backward", "is_marked", "verdict", "note"),
    [
        (RIGHT, False, "pass", "it gives no gradient for `table`"),
        (RIGHT, True, "fail", None),
        ("return upstream[:1] * ctx.saved_tensors[0], None", False, "fail", None),
        ("return upstream, upstream", False, "fail", None),
        ("raise NotImplementedError('forward only')", False, "pass", "it defines no backward pass"),
        ("return None, None", False, "pass", "it defines no backward pass"),
    ],
    ids=[
        "a constant table",
        "a trained table",
        "one row's upstream",
        "identity",
        "a stub that raises",
        "an empty stub",
    ],
)
def test_a_backward_pass_is_checked_by_default(write, check, backward, is_marked, verdict, note):
    result = check(
        write("pair.py", PAIR.format(backward=backward, is_marked=is_marked)), pytorch=True, cases=20
    )
    assert result.verdict == verdict
    assert any(note in each for each in result.notes) if note else result.findings[0].kind == "gradient"


def test_a_backward_pass_in_a_package_is_seen(write):
    write("ops/__init__.py", "from .scaled import Scaled")
    write("ops/scaled.py", PAIR.format(backward=RIGHT, is_marked=False))
    file = write("pair.py", "from ops import Scaled")
    script = read_script(file, None, ValueError)
    assert defines_backward(script, file.parent) and not defines_backward(script, None)
