import pytest
import torch

from warpcheck.formats.float4 import normal_bytes, supply_products
from warpcheck.formats.load import load_subjects
from warpcheck.model.errors import Unsupported

# Counts the values of each row that are 2 or more in size.
COUNT = "sum(((x.view(torch.uint8) >> shift) & 4).float().sum(1) for shift in (0, 4)) / 4"
ONLY_LOW_HALVES = COUNT.replace("(0, 4)", "(0, 0)")
IS_FLOAT4 = "assert x.dtype == torch.float4_e2m1fn_x2"
TASK = """
files: [{name: submission.py, source: "@SUBMISSION@"}, {name: reference.py, source: reference.py}]
lang: py
tests: [{rows: 4, batch: 1}, {rows: 6, batch: 2}]
"""
TASK_REFERENCE = f"""
import torch
def generate_input(rows, batch):
    drawn = torch.randint(-128, 128, (batch, rows, 8), dtype=torch.int8)
    return (drawn.permute(1, 2, 0).view(torch.float4_e2m1fn_x2),)
def ref_kernel(data):
    (x,) = data
    {IS_FLOAT4}
    return {COUNT}
def check_implementation(data, output):
    return output.equal(ref_kernel(data)), "it differs"
"""


def definition(problems, count, output="float32", **more):
    source = f"import torch\ndef run(x):\n    {IS_FLOAT4} and x.shape[1] == 4\n    return "
    return problems.definition(
        workloads=[{"axes": {"rows": 5}}],
        inputs={"x": {"shape": ["rows", "width"], "dtype": "float4_e2m1"}},
        outputs={"y": {"shape": ["rows"], "dtype": output}},
        reference=source + COUNT,
        sources={"main.py": source + count},
        **more,
    )


def task(problems, count, **more):
    body = f"import torch; (x,) = data; {IS_FLOAT4} and x.stride(1) == 1; return {count}"
    return problems.task(body, task=TASK, reference=TASK_REFERENCE, **more)


@pytest.mark.parametrize("make", [definition, task])
@pytest.mark.parametrize(
    ("count", "verdict"), [(COUNT, "pass"), (ONLY_LOW_HALVES, "fail")], ids=["right", "wrong"]
)
def test_inputs_may_be_4_bit_floats(problems, judge, rule, make, count, verdict):
    address = make(problems, count)
    assert judge(address)[0] == verdict
    assert rule(address)[0] is (verdict == "pass")


@pytest.mark.slow
@pytest.mark.parametrize("make", [definition, task])
def test_their_failure_replays_and_exports(problems, command, tmp_path, make):
    address = make(problems, ONLY_LOW_HALVES)
    assert command("warpcheck", "check", address.kernel_file, "--cases", "4").returncode == 1
    failure = next(tmp_path.glob("reports/*/*/failure.json")).parent
    assert command("warpcheck", "export", "--save", failure).returncode == 0
    assert "are wrong" in command("warpcheck", "emulate", failure / "repro.py").stderr
    make(problems, COUNT)
    assert command("warpcheck", "replay", failure).returncode == 0


def test_an_output_may_not(problems):
    with pytest.raises(Unsupported, match="y` holds 4-bit floats"):
        load_subjects(definition(problems, COUNT, "float4_e2m1"))


def test_a_product_takes_each_scale_from_its_place_in_the_tiles(monkeypatch):
    monkeypatch.setattr(torch, "_scaled_mm", torch._scaled_mm)
    supply_products()
    # Every byte holds 1 and then -6, and the second matrix picks out one value.
    first = torch.full((256, 64), 0xF2, dtype=torch.uint8)
    second = torch.zeros(2, 64, dtype=torch.uint8)
    second[0, 40], second[1, 40] = 0x02, 0x20
    scales = torch.ones(256 * 8)
    # Row 128 + 70 and values 80 to 95: the fourth tile, its line 70 % 32, group 70 // 32, column 1.
    scales[3 * 512 + 6 * 16 + 2 * 4 + 1] = 4
    product = torch._scaled_mm(
        first.view(torch.float4_e2m1fn_x2),
        second.view(torch.float4_e2m1fn_x2).T,
        scales.to(torch.float8_e4m3fn),
        torch.ones(128 * 8).to(torch.float8_e4m3fn),
        out_dtype=torch.float16,
    )
    wanted = torch.tensor([[1.0, -6.0]]).repeat(256, 1)
    wanted[198] *= 4
    assert product.dtype == torch.float16 and product.equal(wanted.half())


def test_random_values_are_mostly_small_and_of_both_signs():
    codes = normal_bytes((64, 64)) % 16
    assert 0.8 < (codes % 8 <= 3).float().mean() < 0.97
    assert 0.4 < (codes >= 8).float().mean() < 0.6
