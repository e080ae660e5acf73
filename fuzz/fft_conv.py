import kernels
import references
import warpcheck as wc
from strategies.fft_conv import space

fft_conv = wc.Target(reference=references.FftConv, kernel=kernels.FftConv, space=space)
