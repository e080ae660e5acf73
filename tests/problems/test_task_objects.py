import pytest

from warpcheck.formats.load import load_subjects
from warpcheck.model.errors import Unsupported

REFERENCE = """
import collections, dataclasses, torch
Pair = collections.namedtuple("Pair", "x shift")

@dataclasses.dataclass(frozen=True, slots=True)
class Config:
    width: int
    weight: torch.Tensor

class Total(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("sums", torch.randn(width))
        self.scale = torch.nn.Parameter(torch.randn(width))
        self.calls = 1
    def forward(self, x):
        self.sums += x.sum(0)
        self.calls += 1
        return self.sums * self.scale.detach() * self.calls

def generate_input(rows, width, seed):
    return Config(width, torch.randn(width)), Pair(torch.randn(rows, width), 1), Total(width)

def ref_kernel(data):
    config, pair, total = data
    return total(pair.x * config.weight + pair.shift) / config.width

def check_implementation(data, output):
    return output.allclose(ref_kernel(data), atol=1e-4), "it differs"
"""
RIGHT = "config, (x, shift), total = data; return total(x * config.weight + shift) / x.shape[1]"
WRONG = RIGHT.replace("total(", "total.sums.zero_() + total(")


@pytest.mark.parametrize(("body", "verdict"), [(RIGHT, "pass"), (WRONG, "fail")], ids=["right", "wrong"])
def test_inputs_may_lie_in_objects_that_a_call_changes(problems, judge, rule, body, verdict):
    address = problems.task(body, reference=REFERENCE)
    assert judge(address)[0] == verdict
    assert rule(address)[0] is (verdict == "pass")


def changed(line):
    return REFERENCE.replace("        self.calls = 1", f"        self.calls = 1\n        {line}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("self.register_forward_hook(lambda *given: given[2].relu())", "it has hooks"),
        ("self.step = self.forward", "a bound method"),
        ("self.peers = [self]", "it holds itself"),
        ("self.pair = collections.namedtuple('Local', 'x')(self.scale)", "cannot be imported"),
        ("self.first = self.sums[:1]", "shares another's memory"),
        ("self.first = self.sums.data[:1]", "shares another's memory"),
    ],
)
def test_what_a_case_cannot_hold_is_refused(problems, line, message):
    with pytest.raises(Unsupported, match=message):
        load_subjects(problems.task(RIGHT, reference=changed(line)))


@pytest.mark.parametrize(
    "line",
    [
        "self.first = self.scale.detach()[:1]",
        "self.sums, self.between = torch.randn(width, 2).unbind(1)",
        "self.ring = Exception(); self.ring.next = self.ring",
        "self.step = torch.autograd.Function.apply",
    ],
    ids=["shared-and-only-read", "interleaved", "cycle-without-tensors", "class-method"],
)
def test_what_only_looks_like_an_obstacle_does_no_harm(problems, judge, line):
    assert judge(problems.task(RIGHT, reference=changed(line)))[0] == "pass"


def test_a_plain_class_may_have_slots(problems, judge):
    slotted = """class Config:
    __slots__ = ("width", "weight")
    def __init__(self, width, weight):
        self.width, self.weight = width, weight
class Unused:
"""
    reference = REFERENCE.replace("@dataclasses.dataclass(frozen=True, slots=True)\nclass Config:\n", slotted)
    assert judge(problems.task(RIGHT, reference=reference))[0] == "pass"


@pytest.mark.slow
def test_their_failure_replays_and_exports(problems, command, tmp_path):
    address = problems.task(WRONG, reference=REFERENCE)
    assert command("warpcheck", "check", address.kernel_file, "--cases", "4").returncode == 1
    failure = next(tmp_path.glob("reports/*/*/failure.json")).parent
    assert command("warpcheck", "export", "--save", failure).returncode == 0
    assert "are wrong" in command("warpcheck", "emulate", failure / "repro.py").stderr
    problems.task(RIGHT, reference=REFERENCE)
    assert command("warpcheck", "emulate", failure / "repro.py").returncode == 0
    assert command("warpcheck", "replay", failure).returncode == 0
