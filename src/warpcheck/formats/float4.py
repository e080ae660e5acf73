"""4-bit floats, two to a byte. torch cannot compute with them, so a space holds their bytes as `uint8`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_VALUES = (*_MAGNITUDES, *(-each for each in _MAGNITUDES))
# NVFP4 and MXFP4: how many values along a row share a scale.
_BLOCK = {torch.float8_e4m3fn: 16, torch.float8_e8m0fnu: 32}
_TILE_ROWS, _TILE_COLUMNS = 128, 4
_FIRST_GPU_WITH_FLOAT4 = 10


def is_float4(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype is torch.float4_e2m1fn_x2


def as_bytes(value: Any) -> Any:
    return value.view(torch.uint8) if is_float4(value) else value


def normal_bytes(shape: tuple[int, ...]) -> torch.Tensor:
    """Standard normal values, each rounded to the nearest 4-bit float. `shape` counts bytes."""
    drawn, magnitudes = torch.randn(*shape, 2), torch.tensor(_MAGNITUDES)
    codes = torch.bucketize(drawn.abs(), (magnitudes[1:] + magnitudes[:-1]) / 2) + 8 * (drawn < 0)
    return (codes[..., 0] + 16 * codes[..., 1]).to(torch.uint8)


def supply_products() -> None:
    """Lets `torch._scaled_mm` take 4-bit floats on any device, for the rest of this process."""
    if not isinstance(torch._scaled_mm, partial):
        torch._scaled_mm = partial(_scaled_mm, torch._scaled_mm)


def _scaled_mm(native: Callable[..., torch.Tensor], *args: Any, **kwargs: Any) -> torch.Tensor:
    first = args[0] if args else None
    if first is None or not is_float4(first):
        return native(*args, **kwargs)
    # The oracle's exact run has float64 for its default dtype, and no GPU's own product gives that.
    is_exact = torch.get_default_dtype() is torch.float64
    if first.is_cuda and torch.cuda.get_device_capability()[0] >= _FIRST_GPU_WITH_FLOAT4 and not is_exact:
        return native(*args, **kwargs)
    return _product(*args, **kwargs)


def _product(
    first: torch.Tensor,
    mat2: torch.Tensor,
    scale_a: torch.Tensor,
    scale_b: torch.Tensor,
    bias: torch.Tensor | None = None,
    scale_result: torch.Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> torch.Tensor:
    product = _scaled(first, scale_a) @ _scaled(mat2.T, scale_b).T
    return (product if bias is None else product + bias).to(out_dtype or torch.bfloat16)


def _scaled(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """A matrix's values. The low half of a byte comes first, and the scales lie in cuBLAS's tiles."""
    pairs = torch.tensor([(low, high) for high in _VALUES for low in _VALUES], device=packed.device)
    rows, block = len(packed), _BLOCK[scales.dtype]
    if 2 * packed.shape[1] % block:
        raise RuntimeError(f"a row of 4-bit floats must hold a multiple of {block} values")
    blocks = 2 * packed.shape[1] // block
    down, across = -(-rows // _TILE_ROWS), -(-blocks // _TILE_COLUMNS)
    # In a tile, row `32 * i + j` has its four scales at `[j, i]`.
    tiles = scales.float().reshape(down, across, 32, _TILE_ROWS // 32, _TILE_COLUMNS)
    plain = tiles.permute(0, 3, 2, 1, 4).reshape(down * _TILE_ROWS, across * _TILE_COLUMNS)
    values = pairs[packed.view(torch.uint8).int()].reshape(rows, blocks, block)
    return (values * plain[:rows, :blocks, None]).flatten(1)
