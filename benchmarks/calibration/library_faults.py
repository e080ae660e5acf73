"""Real faults in the operators of PyTorch 2.11 and FLA 0.6.2. Failing one is no false alarm."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.rows import Row

# In bounds, each of which is eight 16-bit roundings.
_MOST_DRIFT = 4
_ROUNDINGS_IN_A_BOUND = 8


@dataclass(frozen=True)
class Fault:
    name: str
    cause: str
    explains: Callable[[Row, str, float], bool]
    """Of a failure's case, its message, and its error over its bound."""


def _is_16_bit_drift(case: Row, _message: str, ratio: float) -> bool:
    could_drift = case["dims"]["width"] > _ROUNDINGS_IN_A_BOUND * ratio
    return case["dtype"] in ("float16", "bfloat16") and could_drift and ratio < _MOST_DRIFT


def _is_lost_padding(case: Row, message: str, ratio: float) -> bool:
    return case["layouts"].get("x") == "channels-last" and message.startswith("grad(") and ratio > _MOST_DRIFT


def _is_misaligned_read(case: Row, message: str, _ratio: float) -> bool:
    is_misaligned = any(case["layouts"].get(name) in ("offset-1", "sliced") for name in "qkv")
    is_fused = case["dtype"] != "float64"
    return (
        is_fused and is_misaligned and message.startswith(("CUDA error: misaligned address", "out has NaN"))
    )


def _is_unmasked_key_tile(case: Row, message: str, _ratio: float) -> bool:
    has_large_scores = any(case["values"].get(name) for name in "qk")
    return has_large_scores and case["dims"]["queries"] % 128 == 64 and message.startswith("grad(q) has NaN")


def _is_float16_overflow(case: Row, message: str, _ratio: float) -> bool:
    has_large_values = any(family.startswith(("huge", "large")) for family in case["values"].values())
    return case["dtype"] == "float16" and has_large_values and "has NaN or Inf" in message


FAULTS = (
    *(
        Fault(
            f"fla/chunk-{name}",
            "it keeps a chunk's products in float16, where they overflow",
            _is_float16_overflow,
        )
        for name in ("delta-rule", "simple-gla")
    ),
    Fault(
        "attention/cudnn",
        "cuDNN's backward pass scores the padding of its last tile of keys as 0 (pytorch/pytorch#196678)",
        _is_unmasked_key_tile,
    ),
    Fault(
        "cuda/average-pool",
        "the channels-last backward kernel in AveragePool2d.cu leaves out the padding",
        _is_lost_padding,
    ),
    Fault(
        "cuda/hardswish",
        "ActivationHardswishKernel.cu multiplies float64 by float32's 1/6",
        lambda case, message, _: message.startswith("out is off by as much as float32 arithmetic"),
    ),
    Fault("cuda/cumsum", "CumsumKernel.cu keeps its running sum in 16 bits", _is_16_bit_drift),
    Fault("cuda/logcumsumexp", "LogcumsumexpKernel.cu keeps its running sum in 16 bits", _is_16_bit_drift),
    Fault("cuda/attention", "its fused kernels are chosen for misaligned inputs too", _is_misaligned_read),
    Fault(
        "compiled/norm",
        "the decomposition of vector_norm keeps a reduced axis of size 1 whose number is negative",
        lambda case, message, _: case["dims"]["width"] == 1 and " has shape " in message,
    ),
)


def known_fault(name: str, failure: Row) -> Fault | None:
    signs = failure["case"], failure["message"], failure["ratio"]
    return next((fault for fault in FAULTS if fault.name == name and fault.explains(*signs)), None)
