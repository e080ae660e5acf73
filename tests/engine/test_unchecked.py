from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("after", "words"),
    [
        ("def reference(x):\n    raise ValueError('no good')", "op.py:17: ValueError: no good"),
        (
            "def reference(x):\n    assert x.shape != (8, 64)\n    return x.cumsum(-1) * 2",
            "fails at the nominal size",
        ),
        ("def reference(x):\n    os._exit(9)", "exited with code 9"),
        ("space = wc.Space(dims={'n': 4}, inputs={}, where='n < 0')", "break `where`"),
        ("while True: print('x' * 10000)", "printing more than 64 MiB"),
        ("os.abort()", "died of SIGABRT"),
    ],
)
def test_a_broken_reference_or_space_is_unchecked_with_one_message(faulty, check, after, words):
    keep = "right = reference\ndef kernel(x): return right(x)\n" * ("nominal" in words)
    result = check(faulty(after=keep + after), pytorch=True, cases=10)
    assert (result.verdict, result.findings) == ("unchecked", [])
    (problem,) = result.problems
    assert words in problem and "Traceback" not in problem


@pytest.mark.parametrize(
    ("name", "damage"), [("failure.json", b'{"format": 1'), ("tensors.safetensors", b"junk")]
)
def test_a_damaged_saved_failure_is_named_and_the_search_goes_on(faulty, check, name, damage):
    (finding,) = check(faulty("out[:, 40:] += 1"), pytorch=True, cases=30).findings
    (Path(finding.path) / name).write_bytes(damage)
    result = check(faulty(), pytorch=True, cases=30)
    assert result.verdict == "unchecked" and result.tally.counts["judged"] == 30
    (problem,) = result.problems
    assert f"{name} is damaged" in problem
    assert (Path(finding.path) / name).read_bytes() == damage


def test_a_saved_failure_that_no_longer_fits_the_space_is_said_so(faulty, check):
    (finding,) = check(faulty("out += 1"), pytorch=True, cases=10).findings
    file = faulty(after='space = wc.Space(dims={"n": 9}, inputs={"x": wc.tensor("2 n")})')
    gate, alone = check(file, pytorch=True, cases=10), check(file, replay=[finding.path])
    assert (gate.verdict, alone.verdict) == ("pass", "unchecked")
    assert "cannot be replayed: its sizes are rows, width" in gate.notes[0]


def test_a_reference_that_asks_for_outsize_memory_skips_that_case_only(faulty, check):
    after = """
        right = reference
        def kernel(x): return right(x)
        def reference(x):
            if x.shape[1] == 33: torch.empty(2**33, device="cpu").zero_()
            return right(x)
    """
    result = check(faulty(after=after), pytorch=True, cases=40)
    assert result.verdict == "pass" and 33 not in result.tally.sizes["width"]
    assert result.tally.reasons["too large for this device"] >= 1


def test_a_case_that_only_the_float32_reference_rejects_is_no_finding(faulty, check):
    picky = """
    def reference(x):
        if x.dtype is torch.float32 and x.shape[1] == 33:
            raise ValueError("not this width")
        return x.cumsum(-1) * 2

    def kernel(x):
        return x.cumsum(-1) * (3 if x.shape[1] == 33 and x.dtype is torch.float32 else 2)
    """
    result = check(faulty(after=picky), pytorch=True)
    assert (result.verdict, result.findings, result.problems) == ("pass", [], [])
    assert result.tally.reasons["the reference does not accept the case"] > 0


def test_neither_side_convolves_with_onednn_or_nnpack(faulty, check):
    after = """
        def reference(x):
            images, filters = torch.ones(16, 8, 20, 20).float(), torch.ones(8, 8, 3, 3).float()
            chosen = torch._C._select_conv_backend(images, filters, None, [1], [0], [1], False, [0], 1)
            if chosen != torch._C._ConvBackend.Slow2d:
                os.abort()
            return x * 2
    """
    result = check(faulty(after=after), pytorch=True, cases=5)
    assert (result.verdict, result.problems) == ("pass", [])
