"""Each operator's optimized code, with a wrapper that takes the same arguments as its reference."""
