"""The fault: the state is not carried from one tile of time to the next."""

from functools import partial

import kernels
import references
import warpcheck as wc
from examples.patching import patched
from strategies.linear_scan import space

library = patched("linear_scan.cu", {"float state = 0.0f;": "float state = carry = 0.0f;"})

linear_scan = wc.Target(
    reference=references.linear_scan, kernel=partial(kernels.linear_scan, library=library), space=space
)
