import warpcheck as wc
from kernels.rms_norm import rms_norm as kernel
from references.rms_norm import rms_norm as reference
from strategies.rms_norm import space

rms_norm = wc.Target(reference=reference, kernel=kernel, space=space)
