"""The fault: the grid is rounded down, so a last, partial tile of head_dim is never computed."""

from functools import partial

import kernels
import references
import warpcheck as wc
from examples.patching import patched
from strategies.gated_delta_attention import space

library = patched(
    "gated_delta_attention.cu", {"ceil_div(sizes.width, kColumns)": "std::max(1, sizes.width / kColumns)"}
)

gated_delta_attention = wc.Target(
    reference=references.gated_delta_attention,
    kernel=partial(kernels.gated_delta_attention, library=library),
    space=space,
)
