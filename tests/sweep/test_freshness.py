from dataclasses import replace
from pathlib import Path

import pytest

from warpcheck.apps.sweep.freshness import fingerprint, needs_more_effort
from warpcheck.apps.sweep.task import RULE_NOT_ASKED_FOR, Effort
from warpcheck.model.settings import Settings
from warpcheck.toolchain.keys import digest

SETTINGS = Settings(device="cuda", device_label="H100", seed=0, reports=Path("reports"), cases=100)


def test_a_fingerprint_holds_only_the_options_that_are_on():
    options = '{"cases": 100, "device": "cuda", "fail_on": "nearby", "seed": 0}'
    assert fingerprint(SETTINGS, "code", []) == digest(options, "code")
    assert fingerprint(replace(SETTINGS, gradients=True), "code", []) != digest(options, "code")


@pytest.mark.parametrize(
    ("verdict", "limits_met", "effort", "retry", "again"),
    [
        ("pass", {}, Effort(time_limit=1, memory_limit=1), True, False),
        ("pass", {"memory": 0.2}, Effort(memory_limit=0.2), False, False),
        ("pass", {"memory": 0.2}, Effort(), False, True),
        ("pass", {"memory": None}, Effort(), True, True),
        ("unchecked", {"time": 10}, Effort(time_limit=10, memory_limit=1), False, False),
        ("unchecked", {"time": 10}, Effort(time_limit=20), False, True),
        ("fail", {"time": 10}, Effort(time_limit=20), True, False),
    ],
)
def test_a_row_that_met_a_limit_holds_only_under_that_limit(verdict, limits_met, effort, retry, again):
    row = {"verdict": verdict, "limits_met": limits_met, "kernelbench_reason": None}
    assert needs_more_effort(row, effort, retry_unchecked=retry) is again


@pytest.mark.parametrize("is_asked_for", [True, False])
def test_a_row_without_the_rule_is_stale_once_that_is_asked_for(is_asked_for):
    row = {"verdict": "fail", "limits_met": {}, "kernelbench_reason": RULE_NOT_ASKED_FOR}
    assert needs_more_effort(row, Effort(kernelbench=is_asked_for), retry_unchecked=False) is is_asked_for
