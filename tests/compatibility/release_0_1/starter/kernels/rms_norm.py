from pathlib import Path

import torch

import warpcheck as wc

# Built at its first call. `torch.utils.cpp_extension.load`, `load_inline` and Triton work too.
LIBRARY = wc.CudaLibrary(Path(__file__).with_name("rms_norm.cu"))


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    # To refuse what the space does not promise is fine. To answer it wrongly is not.
    if x.dtype != torch.float32 or weight.dtype != torch.float32:
        raise TypeError("rms_norm takes float32")
    if x.dim() != 2 or weight.shape != x.shape[1:]:
        raise ValueError("rms_norm takes x of (rows, width) and weight of (width,)")
    x, weight = x.contiguous(), weight.contiguous()
    out = torch.empty_like(x)
    if out.numel():
        LIBRARY.call("rms_norm", x, weight, out, x.shape[0], x.shape[1])
    return out
