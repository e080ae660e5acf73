"""How much one case may cost. Only the limit that stops a hang is in seconds."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Cost:
    operations: float = math.inf
    elements: float = math.inf


@dataclass(frozen=True, kw_only=True)
class Budget:
    inputs: int
    """Elements in all the input tensors."""
    weights: int
    reference: Cost
    effort: int = 1
    seconds: float = 10
    """CPU time after which the kernel counts as hung."""
    may_replicate: bool = False
    may_sample: bool = False
    """Whether a case that is over it runs anyway, with a sample of each launch's blocks."""

    def at_least(self, other: "Budget") -> "Budget":
        return replace(
            self,
            inputs=max(self.inputs, other.inputs),
            weights=max(self.weights, other.weights),
            reference=Cost(
                max(self.reference.operations, other.reference.operations),
                max(self.reference.elements, other.reference.elements),
            ),
            effort=max(self.effort, other.effort),
            seconds=max(self.seconds, other.seconds),
        )


# The float64 runs of a case this large take a good part of a GPU's memory.
HEAVY_INPUTS = 2**27
ORDINARY = Budget(inputs=2**19, weights=2**21, reference=Cost(60_000, 2**25))
LARGE = {
    "emulator": Budget(
        inputs=2**22, weights=2**22, reference=Cost(400_000, 2**28), effort=8, seconds=60, may_sample=True
    ),
    "cuda": Budget(
        inputs=2**28, weights=2**28, reference=Cost(400_000, 2**37), seconds=60, may_replicate=True
    ),
}
ONE_LONG_AXIS = replace(LARGE["emulator"], reference=Cost(400_000, 2**27))
# A sampled nominal case's pattern holds all that its slices share, such as a product's other matrix.
NOMINAL_PATTERN = Budget(inputs=5 * 2**23, weights=5 * 2**23, reference=Cost(400_000, 2**30))
# Where no pattern stands for it, the reference runs whole: up to a product of two matrices of 4,096 rows.
NOMINAL_WHOLE = replace(NOMINAL_PATTERN, reference=Cost(400_000, 5 * 2**30))
# A whole network has this many weights and operations at any input size.
NETWORK = Budget(inputs=2**22, weights=2**28, reference=Cost(400_000, 2**31))
# A matrix with constant axes, such as a layer's weights given as an input, is as large in every case.
CONSTANT_AXES = replace(NETWORK, inputs=2**26)
