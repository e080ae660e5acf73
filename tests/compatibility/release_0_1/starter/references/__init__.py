"""Each operator in plain PyTorch: what its kernel must compute."""
