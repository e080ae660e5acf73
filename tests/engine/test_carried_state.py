"""Buffers, modes, arguments that are updated in place, and caches that need many calls to go wrong."""

import subprocess
import sys
from pathlib import Path

import pytest

from warpcheck.apps.export import script_for
from warpcheck.model.settings import Settings

CENTRED = """
    import torch
    import warpcheck as wc

    class Reference(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.register_buffer("mean", torch.zeros(width))
            self.register_buffer("gain", torch.ones(width))
            self.register_buffer("ramp", torch.linspace(1, 2, width))

        def forward(self, x):
            if self.training:
                self.mean.lerp_(x.mean(0), 0.25)
            return (x - self.mean) * self.gain * self.ramp

    class Kernel(Reference):
        def forward(self, x):
            rate, gain, kept = 0.25 * self.training, self.gain, vars(self)
            {fault}
            self.mean = self.mean + rate * (x.mean(0) - self.mean)
            mean = self.mean if self.training or not {is_stale} else kept.setdefault("folded", self.mean)
            return (x - mean) * gain * torch.linspace(1, 2, x.shape[1]).to(x)

    space = wc.Space(dims={{"rows": 4, "width": 8}}, inputs={{"x": wc.tensor("rows width")}}, init=["width"])
    op = wc.Target(reference=Reference, kernel=Kernel, space=space, waive={{"other-dtypes": "float32 only"}})
"""
CACHED = """
    import torch
    import warpcheck as wc

    class Kernel(torch.nn.Module):
        calls, cache = 0, None

        def forward(self, x, power):
            self.calls += 1
            key = {key}
            if self.cache is None or self.cache[0] != key:
                self.cache = key, {cached}, {held}
            return {result}

    class Reference(torch.nn.Module):
        def forward(self, x, power):
            return x * (torch.arange(len(x)).to(x) / 3) ** power

    inputs = {{"x": wc.tensor("n"), "power": wc.choice(1, 2)}}
    space = wc.Space(dims={{"n": 8}}, inputs=inputs, dtypes=["float32", "float64"])
    op = wc.Target(reference=Reference, kernel=Kernel, space=space)
"""
TABLE = {"cached": "(torch.arange(len(x)).to(x) / 3) ** power", "held": "None", "result": "x * self.cache[1]"}
RESULT = {"cached": "Reference()(x, power)", "held": "None", "result": "self.cache[1].clone()"}
BY_ADDRESS = "x.data_ptr(), x._version, x.shape, x.stride(), x.dtype, power"
NO_GRAPHS = {"pytorch": True, "skip_probes": ("cuda-graph",)}


def script_fails(server, finding):
    folder = Path(finding.path)
    settings = Settings(device="emulator", device_label="emulator", seed=0, reports=folder)
    script = folder / "script.py"
    script.write_text(script_for(server, folder, settings))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    return done.stderr.splitlines()[-1:]


def test_state_that_is_carried_rightly_passes_every_probe(write, check):
    result = check(write("op.py", CENTRED.format(fault="", is_stale=False)), **NO_GRAPHS)
    assert (result.verdict, result.findings) == ("pass", [])
    assert {"eval-mode", "many-calls", "second-call", "load-state-dict"} <= result.tally.covered["probes"]


@pytest.mark.parametrize(
    ("fault", "is_stale", "title"),
    [
        ("gain = 1", False, "wrong values when the weights are not the initial ones"),
        ("rate = 0.25", False, "wrong values in evaluation mode"),
        ("", True, "wrong values in evaluation mode"),
    ],
    ids=["ignores a buffer", "trains in evaluation", "folds once"],
)
def test_a_fault_in_buffers_or_modes_fails(write, check, fault, is_stale, title):
    result = check(write("op.py", CENTRED.format(fault=fault, is_stale=is_stale)), cases=90, **NO_GRAPHS)
    assert title in [finding.title for finding in result.findings if finding.severity == "fail"]


def test_a_buffer_that_is_not_updated_is_named_and_its_script_fails(write, check, server):
    text = CENTRED.format(
        fault="return (x - self.mean.lerp(x.mean(0), rate)) * gain * self.ramp", is_stale=False
    )
    (finding,) = check(write("op.py", text), cases=10, **NO_GRAPHS).findings
    assert finding.diagnostics.output == "buffers['mean']"
    assert "elements of buffers['mean'] are wrong" in script_fails(server, finding)[0]


@pytest.mark.parametrize(
    "cache",
    [
        RESULT | {"key": "(min(self.calls, 11), x.shape, x.dtype, power)"},
        RESULT | {"key": BY_ADDRESS},
        TABLE | {"key": "len(x), x.dtype"},
        TABLE | {"key": "len(x), power"},
    ],
    ids=["starts late", "by a freed address", "ignores an option", "ignores the dtype"],
)
def test_a_cache_that_goes_stale_in_a_long_run_fails(write, check, server, cache):
    result = check(write("op.py", CACHED.format(**cache)), cases=120, **NO_GRAPHS)
    finding = next(finding for finding in result.findings if finding.case.probe == "many-calls")
    assert finding.severity == "fail"
    if cache["key"] == BY_ADDRESS:
        assert "elements of out are wrong" in script_fails(server, finding)[0]


def test_a_cache_that_holds_its_tensor_may_trust_the_address(write, check):
    result = check(write("op.py", CACHED.format(**RESULT | {"key": BY_ADDRESS, "held": "x"})), **NO_GRAPHS)
    assert (result.verdict, result.findings) == ("pass", [])


@pytest.mark.parametrize(("update", "verdict"), [("total += x", "pass"), ("", "fail")])
def test_a_pair_must_update_the_argument_that_its_reference_does(write, check, update, verdict):
    text = f"""
        import torch

        class Model(torch.nn.Module):
            def forward(self, total, x):
                total.add_(x)
                return x * 2

        class ModelNew(torch.nn.Module):
            def forward(self, total, x):
                {update}
                return x + x

        def get_inputs():
            return [torch.randn(4, 8), torch.randn(4, 8)]
    """
    assert check(write("pair.py", text), pytorch=True, cases=20).verdict == verdict


def test_a_buffer_that_the_kernel_keeps_transposed_is_not_compared(write, check):
    text = """
        import torch
        import warpcheck as wc

        class Reference(torch.nn.Module):
            def __init__(self, rows, width):
                super().__init__()
                self.register_buffer("total", torch.zeros(rows, width))

            def forward(self, x):
                return self.total.add_(x) * 2

        class Kernel(Reference):
            def __init__(self, rows, width):
                super().__init__(width, rows)

            def forward(self, x):
                return self.total.add_(x.T).T * 2

        space = wc.Space(dims={"m": 8, "n": 8}, inputs={"x": wc.tensor("m n")}, init=["m", "n"])
        op = wc.Target(reference=Reference, kernel=Kernel, space=space)
    """
    result = check(write("op.py", text), cases=20, **NO_GRAPHS)
    assert result.verdict == "pass" and any("the reference updates `total`" in note for note in result.notes)
