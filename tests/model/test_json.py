import json
import math
import subprocess
import sys
from dataclasses import replace

import pytest

from warpcheck.model.case import Case
from warpcheck.model.finding import Finding
from warpcheck.model.json import from_json, to_json
from warpcheck.model.result import Result
from warpcheck.model.trial import Diagnostics
from warpcheck.model.vocabulary import Kind, Reach, Severity, Trigger

FIRST = Case(dims={"n": 3, "b": 1}, dtype="float16", layouts={"x": "sliced"}, grads=("x",), seed=7)
CASE = replace(FIRST, probe="new-size", loss=0, earlier=FIRST)


def result():
    errors = {"got": math.inf, "expected": -math.inf, "bound": 0.5, "ratio": 2.0, "reference_error": None}
    places = {"shape": (3,), "axes": ("n",), "first": (0,), "worst": (1,), "profiles": ((0.0, math.inf),)}
    finding = Finding(
        id="abc123",
        target="op",
        kind=Kind.MISMATCH,
        triggers=(Trigger.SIZE,),
        involved=("n",),
        reach=Reach.NEARBY,
        severity=Severity.FAIL,
        device="emulator",
        case=CASE,
        title="wrong values",
        message="out differs",
        diagnostics=Diagnostics(output="out", wrong=1, **errors, **places),
    )
    made = Result(target="op", device="emulator", device_label="emulator", seed=1, findings=[finding])
    made.tally.sizes["n"] = {64, 3}
    return made


def test_a_result_comes_back_whole_from_plain_json():
    data = to_json(result())
    # Equal reprs mean no tuple, set or enum, which pytest-xdist could not send.
    assert repr(json.loads(json.dumps(data, allow_nan=False))) == repr(data)
    assert data["sizes"] == {"n": [3, 64]}
    assert from_json(Result, data) == result()


def test_the_key_of_a_case_never_changes_since_seeds_derive_from_it():
    assert FIRST.key == (
        '{"choices": {}, "config": 0, "dims": {"b": 1, "n": 3}, "dtype": "float16", "earlier": null, '
        '"grads": ["x"], "layouts": {"x": "sliced"}, "loss": null, "probe": null, "seed": 7, "values": {}, '
        '"variant": "", "weights": "initial"}'
    )
    assert CASE.key == json.dumps(to_json(CASE), sort_keys=True)


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("seed", "1", "in `seed`, a whole number of 0 or more is expected, not '1'"),
        ("seed", True, "in `seed`, a whole number"),
        ("notes", "abc", "in `notes`, a list is expected"),
        ("target", 3, "in `target`, text is expected"),
        ("nominal_ran", "no", "in `nominal_ran`, true or false"),
        ("cases", [], "in `cases`, an object is expected"),
        ("format", 2, "a newer warpcheck wrote it"),
        ("findings", ..., "`findings` is missing"),
        ("findings 0 kind", "odd", "in `findings.kind`, 'odd' is not"),
        ("findings 0 recurs", [1], "in `findings.recurs`, a list of 2"),
        ("findings 0 diagnostics got", "1.5", "in `findings.diagnostics.got`, a number"),
        ("findings 0 case earlier dims n", -1, "in `findings.case.earlier.dims['n']`, a whole number"),
        ("findings 0 case layout", {}, "layout"),
    ],
)
def test_wrong_data_is_refused_in_one_line_that_names_the_field(path, value, words):
    *way, last = (int(part) if part.isdigit() else part for part in path.split())
    data = holder = to_json(result())
    for part in way:
        holder = holder[part]
    holder[last] = value
    if value is ...:
        del holder[last]
    with pytest.raises(ValueError, match=r"\A.*\Z") as raised:
        from_json(Result, data)
    assert words in str(raised.value)


def test_what_pytest_imports_in_every_project_does_not_import_cattrs():
    code = "import sys, warpcheck.apps.plugin, warpcheck.formats.load; sys.exit('cattrs' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
