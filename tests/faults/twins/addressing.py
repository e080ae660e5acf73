"""Partial tiles, large sizes, strides and alignment."""

import torch
from twin_kernels import affine, affine_reference, affine_space, twins

import warpcheck as wc

target = twins(affine_reference, affine_space())

right = target(affine)
no_mask = target(affine, fault="no mask")
drops_tail = target(affine, fault="drops tail")
prefetches_behind = target(affine, fault="prefetches behind")
rows_in_grid_y = target(affine, fault="rows in grid y")
short_offsets = target(affine, fault="short offsets")
assumes_alignment = target(affine, fault="assumes alignment")
ignores_strides = target(lambda x, scale: affine(x, scale, strides=(x.shape[1], 1)))
ignores_row_stride = target(
    lambda x, scale: affine(x, scale, strides=(x.shape[1], 1)) if x.stride(1) == 1 else affine(x, scale)
)
mends_zero_stride = target(lambda x, scale: affine(x, scale, strides=(x.stride(0) or 1, x.stride(1))))
ignores_scale_stride = target(lambda x, scale: affine(x, scale.as_strided(scale.shape, (1,))))


def _trusts_is_contiguous(x, scale):
    """A contiguous tensor's axis of size 1 can have any stride."""
    x = x.contiguous()
    return affine(x, scale, strides=(x.shape[1] * x.stride(1), x.stride(1)))


def _takes_any_dense_image(x, scale, *, checks_order=False):
    is_dense = x.is_contiguous(memory_format=torch.channels_last) and not checks_order
    x = x if is_dense else x.contiguous()
    return affine(x.as_strided((x.shape[:-1].numel(), len(scale)), (len(scale), 1)), scale).view(x.shape)


trusts_unit_strides = target(_trusts_is_contiguous)

images = wc.Space(
    dims={"batch": wc.dim(2, fixed=True), "channels": 3, "side": wc.dim(4, fixed=True)},
    inputs={"x": wc.tensor("batch channels side side"), "scale": wc.tensor("side")},
)
right_images = twins(affine_reference, images)(_takes_any_dense_image, checks_order=True)
misreads_channels_last = twins(affine_reference, images)(_takes_any_dense_image)
