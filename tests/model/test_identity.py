from dataclasses import replace
from types import SimpleNamespace

from warpcheck.model.case import Case
from warpcheck.model.finding import Finding
from warpcheck.model.identity import covers, distinct, finding_id, repeats
from warpcheck.model.vocabulary import Kind, Reach, Severity, Trigger


def finding(triggers, involved, kind=Kind.MISMATCH, reach=Reach.NEARBY, severity=Severity.FAIL, size=4):
    triggers = tuple(map(Trigger, triggers.split()))
    return Finding(
        id=finding_id("op", "", kind, reach, triggers, involved.split()),
        target="op",
        kind=kind,
        triggers=triggers,
        involved=tuple(involved.split()),
        reach=reach,
        severity=severity,
        device="emulator",
        case=Case(dims={"m": size, "n": 1}, dtype="float32"),
        title="",
        message="",
    )


def test_one_id_keeps_its_smallest_case_whatever_its_kind():
    small = finding("layout", "x", Kind.OUT_OF_BOUNDS, size=2)
    assert distinct([finding("layout", "x"), small]) == [small]


def test_hard_values_that_show_at_different_sizes_are_one_fault():
    found = [finding("size values", "x m"), finding("size values", "x n", Kind.NON_FINITE)]
    assert len(distinct(found)) == 1


def test_coarse_arithmetic_that_shows_at_different_sizes_is_one_fault():
    found = [finding("size", name, Kind.PRECISION) for name in "mn"]
    assert len(distinct(found)) == 1
    assert not repeats(finding("dtype", "", Kind.PRECISION), found[0])
    assert not repeats(finding("size", "m"), found[1])


def test_other_tensors_sizes_and_extreme_failures_stay_apart():
    extreme = {"reach": Reach.EXTREME, "severity": Severity.FAIL}
    found = [
        *(finding("values", name) for name in "xy"),
        *(finding("size", name) for name in "mn"),
        *(finding("size", "m", kind, **extreme) for kind in (Kind.ERROR, Kind.CRASH)),
    ]
    assert len(distinct(found)) == len(found)


def test_a_warning_never_hides_a_failure():
    failure = finding("size layout", "x m")
    assert failure in distinct([finding("layout", "x", severity=Severity.WARN), failure])


def test_an_error_that_barely_crosses_the_bound_is_not_reported_for_each_size():
    def off_by(ratio, *about):
        return replace(finding(*about), diagnostics=SimpleNamespace(ratio=ratio))

    own = [off_by(2, "size", "m"), off_by(2, "values", "x"), off_by(900, "size", "k")]
    repeats = [off_by(1.1, "size", "m n"), off_by(4, "size weights", "n")]
    assert {each.id for each in distinct([*own, *repeats])} >= {each.id for each in own[1:]}
    assert len(distinct([own[0], *repeats])) == 1


def test_a_small_error_hides_no_other_where_it_only_warns_or_the_bound_is_wide():
    one, other = (replace(finding("size", name), diagnostics=SimpleNamespace(ratio=3)) for name in "mn")
    assert repeats(other, one)
    for change in ({"severity": Severity.WARN}, {"case": replace(one.case, dtype="bfloat16")}):
        assert not repeats(replace(other, **change), replace(one, **change))


def test_an_accepted_failure_covers_one_that_needs_more_only_where_that_is_luck():
    accepted, more = finding("size", "m"), finding("size values", "m x")
    assert not covers(accepted, more)
    assert covers(accepted, more, is_luck=True)
    for other in (finding("size values", "n x"), finding("size values", "m x", size=3)):
        assert not covers(accepted, other, is_luck=True)


def test_an_accepted_failure_covers_one_that_needs_less_only_by_a_tied_size():
    accepted = finding("size", "m n")
    assert not covers(accepted, finding("size", "m"))
    assert covers(accepted, finding("size", "m"), tied=["n"])
    assert not covers(accepted, finding("size", "n"), tied=["n"])


def test_a_failure_that_comes_and_goes_covers_no_steady_one():
    unsteady = replace(finding("schedule", ""), recurs=(1, 5))
    assert covers(unsteady, replace(finding("layout", "x"), recurs=(2, 5)))
    assert not covers(unsteady, finding("layout", "x"))
    assert not covers(unsteady, replace(finding("layout", "x", Kind.CRASH), recurs=(2, 5)))
