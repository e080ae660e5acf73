"""Released GPU kernels in bfloat16 and float16, each beside a reference of our own."""
