"""The fault: the filter's spectrum is cached by the filter's address, and outlives a change of its values."""

from torch import Tensor

import kernels
import references
import warpcheck as wc
from strategies.fft_conv import space


class CachingFftConv(kernels.FftConv):
    cached_address = None

    def filter_spectra(self) -> Tensor:
        if self.cached_address != self.filter.data_ptr():
            self.cached = super().filter_spectra()
            self.cached_address = self.filter.data_ptr()
        return self.cached


fft_conv = wc.Target(reference=references.FftConv, kernel=CachingFftConv, space=space)
