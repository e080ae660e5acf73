import pytest

import warpcheck as wc
from benchmarks.calibration.entry import DTYPES, Entry
from benchmarks.calibration.trial import Trial
from warpcheck.model.case import Case
from warpcheck.model.vocabulary import Precision
from warpcheck.oracle.precision import choose_plain_backends


@pytest.fixture(autouse=True, scope="session")
def plain_backends():
    choose_plain_backends()


@pytest.fixture
def judged():
    """`judged(reference, kernel, shape, ...)` gives one case's outcome, with a shape for each argument."""

    def run(
        reference, kernel, *shapes, dtype="float32", values=None, promised=DTYPES, precision="float32", **case
    ):
        axes = [
            {f"{name}{axis}": n for axis, n in enumerate(shape)}
            for name, shape in zip("xy", shapes, strict=False)
        ]
        dims = {name: size for own in axes for name, size in own.items()}
        inputs = {name: wc.tensor(list(own), grad=True) for name, own in zip("xy", axes, strict=False)}
        entry = Entry("", reference, kernel, wc.Space(dims=dims, inputs=inputs, dtypes=promised))
        families = dict.fromkeys(inputs, values) if values else {}
        return Trial(entry, precision=Precision(precision)).run(
            Case(dims=dims, dtype=dtype, values=families, **case)
        )

    return run
