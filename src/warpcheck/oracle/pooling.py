"""Spreads a sampled error over the elements that could share it."""

import torch

# A value this many times the usual size of its tensor's is large.
_LARGE = 16
_USUAL_QUANTILE = 2 / 3
_MOST_SAMPLED = 4093


def pool(values: torch.Tensor, apart: torch.Tensor | None = None, floor: float = 0) -> torch.Tensor:
    """Raise each element to the largest RMS among the rows, columns and other lines that contain it.

    The elements `apart` see only each other. None stays below `floor` times the RMS of all that it sees.
    """
    if not values.numel():
        return values
    squares = values.square()

    def mean(axis: int | None) -> torch.Tensor:
        every = squares.mean(axis, keepdim=True)
        if apart is None:
            return every
        own = squares.where(apart, 0).sum(axis, keepdim=True) / apart.sum(axis, keepdim=True).clamp(min=1)
        return torch.where(apart, own.minimum(every), every)

    pooled = torch.maximum(squares, mean(None) * floor**2) if floor else squares
    for axis, size in enumerate(values.shape):
        if size > 1:
            pooled = torch.maximum(pooled, mean(axis))
    return pooled.sqrt()


def large_elements(tensor: torch.Tensor) -> torch.Tensor:
    """Those that stand far above the tensor's other values, zeros aside."""
    return tensor.detach().abs() > _least_large(tensor)


def has_large_elements(tensor: torch.Tensor) -> bool:
    """Without a copy of the tensor, wherever its two ends can tell."""
    if tensor.numel() and not tensor.is_complex():
        low, high = tensor.detach().aminmax()
        if not (largest := torch.maximum(-low, high)).isnan():
            return bool(largest > _least_large(tensor))
    return bool(large_elements(tensor).any())


def _least_large(tensor: torch.Tensor) -> torch.Tensor | float:
    sample = tensor.detach().flatten()[:: tensor.numel() // _MOST_SAMPLED + 1].abs()
    sample = sample[sample > 0]
    if not len(sample):
        return torch.inf
    return _LARGE * sample.kthvalue(max(int(len(sample) * _USUAL_QUANTILE), 1)).values
