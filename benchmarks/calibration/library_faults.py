"""Real faults in PyTorch 2.11's operators, each traced to its source. Failing one is no false alarm."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.rows import Row


@dataclass(frozen=True)
class Fault:
    name: str
    cause: str
    explains: Callable[[Row, str], bool]
    """Of a failure's case and its message."""


def _is_16_bit(case: Row, _message: str) -> bool:
    return case["dtype"] in ("float16", "bfloat16")


FAULTS = (
    Fault(
        "cuda/average-pool",
        "the channels-last backward kernel in AveragePool2d.cu leaves out the padding",
        lambda case, message: case["layouts"].get("x") == "channels-last" and message.startswith("grad("),
    ),
    Fault(
        "cuda/hardswish",
        "ActivationHardswishKernel.cu multiplies float64 by float32's 1/6",
        lambda case, message: case["dtype"] == "float64" and message.startswith("out"),
    ),
    Fault("cuda/cumsum", "CumsumKernel.cu keeps its running sum in 16 bits", _is_16_bit),
    Fault("cuda/logcumsumexp", "LogcumsumexpKernel.cu keeps its running sum in 16 bits", _is_16_bit),
    Fault(
        "compiled/norm",
        "the decomposition of vector_norm keeps a reduced axis of size 1 whose number is negative",
        lambda case, message: case["dims"]["width"] == 1 and " has shape " in message,
    ),
)


def known_fault(name: str, failure: Row) -> Fault | None:
    own = (fault for fault in FAULTS if fault.name == name)
    return next((fault for fault in own if fault.explains(failure["case"], failure["message"])), None)
