TARGET = """
    import warpcheck as wc

    def kernel(a, b):
        return a @ b + (min(*a.shape, *b.shape) > 64)

    space = wc.Space(dims=dict.fromkeys("mkn", 2**15), inputs={"a": wc.tensor("m k"), "b": wc.tensor("k n")})
    op = wc.Target(reference=lambda a, b: a @ b, kernel=kernel, space=space)
"""


def test_a_fault_that_needs_three_long_axes_is_found_without_the_nominal_size(write, check):
    result = check(write("fuzz/op.py", TARGET), pytorch=True, cases=40)
    assert [(finding.kind, finding.triggers) for finding in result.findings] == [("mismatch", ("size",))]


def test_a_fault_that_needs_a_very_long_axis_and_a_second_row_is_found(faulty, check):
    (finding,) = check(faulty("out[1:, 8192:] *= 2"), pytorch=True, cases=80).findings
    assert (finding.severity, finding.case.dims) == ("fail", {"rows": 2, "width": 8193})
