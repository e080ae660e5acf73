"""How much one case may cost. Only the limit that stops a hang is in seconds."""

from dataclasses import dataclass, replace

from warpcheck.oracle.watch import Cost


@dataclass(frozen=True, kw_only=True)
class Allowance:
    inputs: int
    """Elements in all the input tensors."""
    weights: int
    reference: Cost
    effort: int = 1
    seconds: float = 10
    """CPU time after which the kernel counts as hung."""
    may_tile: bool = False

    def at_least(self, other: "Allowance") -> "Allowance":
        return replace(
            self,
            inputs=max(self.inputs, other.inputs),
            weights=max(self.weights, other.weights),
            reference=Cost(
                max(self.reference.operations, other.reference.operations),
                max(self.reference.elements, other.reference.elements),
            ),
            effort=max(self.effort, other.effort),
        )


ORDINARY = Allowance(inputs=2**19, weights=2**21, reference=Cost(60_000, 2**25))
LARGE = {
    "emulator": Allowance(inputs=2**22, weights=2**22, reference=Cost(400_000, 2**28), effort=8, seconds=60),
    "cuda": Allowance(inputs=2**28, weights=2**28, reference=Cost(400_000, 2**37), seconds=60, may_tile=True),
}
ONE_LONG_AXIS = replace(LARGE["emulator"], reference=Cost(400_000, 2**27))
# A whole network has this many weights and operations at any input size.
NETWORK = Allowance(inputs=2**22, weights=2**28, reference=Cost(400_000, 2**31))
