"""Large nominal sizes. The emulator is allowed to repeat a pattern here, as a GPU is."""

import pytest

from warpcheck.model.json import to_json

LARGE = """
    from dataclasses import replace
    from warpcheck.model import budget
    from warpcheck.execution import executor, replicator

    budget.LARGE["emulator"] = replace(budget.LARGE["emulator"], may_replicate=True, inputs={most})
    executor._REPLICATED_ELEMENTS = 2**19
    replicator._QUICK_ELEMENTS = {quick}
    dims = {{"rows": wc.dim(5000, among=[5000]), "width": wc.dim(128, among=[128])}}
    space = wc.Space(dims=dims, inputs={{"x": wc.tensor("rows width", layouts=[{layout!r}])}})

    def reference(x):
        if x.dtype == torch.float64 and x.shape == (5000, 128):
            print(file=open({log!r}, "a"))
        return {formula}
"""


@pytest.fixture
def check_large(faulty, check, tmp_path):
    """Gives the result, and whether the reference ever ran at the nominal size."""

    def run(fault, most=2**22, quick=2**19, formula="x.cumsum(-1) * 2", layout="contiguous", **settings):
        log = tmp_path / "log"
        after = LARGE.format(most=most, quick=quick, log=str(log), formula=formula, layout=layout)
        result = check(faulty(fault, after=after), pytorch=True, cases=5, **settings)
        return result, log.exists()

    return run


def test_a_right_kernel_runs_at_the_nominal_size_and_its_reference_on_a_pattern(check_large):
    result, ran_whole = check_large("pass")
    assert (result.verdict, to_json(result)["nominal_ran"], ran_whole) == ("pass", True, False)


def test_a_wrong_value_in_the_last_repeat_is_located_in_the_whole_tensor(check_large):
    result, _ = check_large("out[4999:, 100:101] += 1")
    assert {finding.diagnostics.first for finding in result.findings} == {(4999, 100)}


def test_a_write_to_an_input_is_seen_where_only_a_repeated_pattern_fits(check_large):
    result, _ = check_large("x[4999:, 127:] += 1", most=2**19)
    assert (result.verdict, {finding.kind for finding in result.findings}) == ("fail", {"input-modified"})


def test_a_large_input_keeps_the_layout_that_its_space_promises(check_large):
    assert (
        check_large("assert x.mT.is_contiguous() or len(x) < 5000", layout="transposed")[0].verdict == "pass"
    )


def test_an_offset_that_wraps_at_a_power_of_two_shows_where_slices_are_large(check_large):
    assert check_large("out[4096:] = out[: max(len(x) - 4096, 0)]", quick=256)[0].verdict == "fail"


def test_a_maximum_over_the_rows_is_not_judged_on_a_pattern(check_large):
    result, _ = check_large("out = x / x[:4096].abs().amax(0)", formula="x / x.abs().amax(0)")
    assert result.verdict == "fail"


@pytest.mark.parametrize(("fault", "verdict"), [("pass", "pass"), ("out = x * 2", "fail")])
def test_a_reference_that_crops_only_large_inputs_is_not_judged_on_a_pattern(check_large, fault, verdict):
    assert check_large(fault, formula="x[:4096] * 2")[0].verdict == verdict


def test_wrong_values_that_do_not_come_back_on_whole_tensors_still_count(check_large):
    once = "calls.append(len(x))\nout += len(x) == 5000 and calls.count(5000) == 1"
    assert check_large(once)[0].verdict == "fail"


def test_a_failure_whose_reference_is_too_costly_to_run_whole_is_kept_and_replays(check_large):
    costly = {"formula": "x * torch.ones(len(x), 2**19, device='meta').dim()"}
    result, _ = check_large("out[4999:] += 1", **costly)
    assert result.verdict == "fail"
    replayed, _ = check_large("out[4999:] += 1", replay=[result.findings[0].path], **costly)
    assert replayed.verdict == "fail"
