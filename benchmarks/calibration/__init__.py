"""Right implementations that differ as real kernels do. The oracle must pass every case of each."""
