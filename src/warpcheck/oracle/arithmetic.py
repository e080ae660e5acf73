"""What a right kernel's rounding may be like in one case."""

from dataclasses import dataclass, replace

import torch

from warpcheck.oracle.precision import U32, unit_roundoff

LONGEST_COUNTED_SUM = 16_384


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    unit: float
    """The roundoff of its sums."""
    half_unit: float
    """The roundoff of its 16-bit or TF32 values, or 0."""
    longest_axis: int
    recurrence: int = 0
    """The steps of the reference's loop over an axis, or 0."""
    smallest_operand: float = 0
    """float16's smallest normal number, where the kernel may use float16."""
    may_round_inputs: bool = False
    """Whether it may narrow its inputs before it compares or copies them."""
    may_compute_copies: bool = False
    """At a size of 1 arithmetic can turn into a copy, and state that only the kernel holds is rounded."""
    is_folded: bool = False
    """Whether each element is the least or the greatest of many repeats, and so leans one way."""
    has_usual_values: bool = True
    tolerance: tuple[float, float] | None = None
    """A target's own rtol and atol."""
    is_declared: bool = True
    """Whether the space promises these inputs. If not, the target's tolerance can only widen the bound."""
    promised_dtype: torch.dtype | None = None
    """The dtype that the kernel is written for, where this case has a finer one that it never promised."""

    @property
    def counted_terms(self) -> int:
        return min(self.longest_axis, LONGEST_COUNTED_SUM)

    def in_dtype(self, dtype: torch.dtype) -> "Arithmetic":
        """That of a kernel which works in this coarser dtype."""
        return replace(
            self,
            unit=U32,
            half_unit=max(self.half_unit, unit_roundoff(dtype) * (dtype.itemsize == 2)),
            smallest_operand=max(self.smallest_operand, torch.finfo(dtype).smallest_normal),
            may_round_inputs=True,
            promised_dtype=None,
        )
