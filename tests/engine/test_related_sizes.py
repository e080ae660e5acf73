import pytest

TARGET = """
    import warpcheck as wc

    def kernel(x, y, groups):
        (_, inputs), (_, outputs) = x.shape, y.shape
        return x.sum() + y + ({fault})

    space = wc.Space(
        dims={{"rows": 64, "inputs": 64, "outputs": 128, "groups": 8}},
        inputs={{"x": wc.tensor("rows inputs"), "y": wc.tensor("rows outputs"), "groups": "groups"}},
        where={where},
    )
    op = wc.Target(reference=lambda x, y, groups: x.sum() + y, kernel=kernel, space=space)
"""
ONE = ["outputs % groups == 0"]
BOTH = [*ONE, "inputs % groups == 0"]


@pytest.mark.parametrize(
    ("where", "fault", "size"),
    [
        (ONE, "groups > 32", "groups"),
        (BOTH, "groups > 32", "groups"),
        (["groups <= outputs"], "groups > 32", "groups"),
        (["outputs % 5 == 3", "groups <= outputs"], "32 < outputs < 40", "outputs"),
    ],
)
def test_a_short_run_varies_a_size_that_cannot_change_alone(write, check, where, fault, size):
    result = check(write("fuzz/op.py", TARGET.format(where=where, fault=fault)), pytorch=True, cases=60)
    (finding,) = result.findings
    assert (finding.severity, finding.triggers) == ("fail", ("size",))
    assert size in finding.involved


def test_a_right_kernel_passes_at_many_numbers_of_groups(write, check):
    result = check(write("fuzz/op.py", TARGET.format(where=BOTH, fault=0)), pytorch=True)
    assert (result.verdict, result.findings) == ("pass", [])
    assert {1, 3, 17, 33, 64, 129} <= set(result.tally.sizes["groups"])
