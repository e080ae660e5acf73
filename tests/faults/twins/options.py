"""Optional tensors, choices, variants, other dtypes and transforms."""

import torch
from twin_kernels import affine, affine_reference, affine_space, twins

import warpcheck as wc


def _stale_shift(x, scale, shift):
    return affine(x, scale, x.new_empty(scale.shape) if shift is None else shift)


def _skips_zero_shift(x, scale, shift):
    return affine(x, scale, shift) if shift is None or shift.any() else x.clone()


optional = twins(affine_reference, affine_space(more={"shift": wc.tensor("cols", optional=True)}))
right_optional = optional(affine)
reads_absent_shift = optional(_stale_shift)
shortcut_on_zero_shift = optional(_skips_zero_shift)


def _grouped(x, scale, groups, gain, *, fault=None):
    per_group = x.shape[1] // groups
    full = scale.repeat(per_group) if fault == "interleaves" else scale.repeat_interleave(per_group)
    return affine(x, full * (abs(gain) if fault == "loses sign" else gain))


grouped = twins(
    lambda x, scale, groups, gain: (x.unflatten(1, (groups, -1)) * scale[:, None] * gain).flatten(1),
    wc.Space(
        dims={"rows": wc.dim(3, fixed=True), "per_group": 16, "cols": "groups * per_group"},
        inputs={
            "x": wc.tensor("rows cols"),
            "scale": wc.tensor("groups"),
            "groups": wc.choice(1, 2, 3),
            "gain": wc.scalar(1.0, low=-2.0, high=2.0),
        },
    ),
)
right_groups = grouped(_grouped)
interleaves_groups = grouped(_grouped, fault="interleaves")
loses_sign_of_scalar = grouped(_grouped, fault="loses sign")


def _three_options(x, scale, shift, negates, doubles):
    gain = (-1 if negates else 1) * (2 if doubles else 1)
    return affine(x, scale * (1 if shift is None and doubles else gain), shift)


flags = {"shift": wc.tensor("cols", optional=True), "negates": wc.choice(False, True)}
needs_two_options = twins(
    lambda x, scale, shift, negates, doubles: affine_reference(
        x, scale * (-1) ** negates * 2**doubles, shift
    ),
    affine_space(more=flags | {"doubles": wc.choice(False, True)}),
)(_three_options)


def _any_rank(x, scale, *, flattens=True):
    rows = x.flatten(0, -2) if flattens else x[(slice(None), *[0] * (x.dim() - 2))]
    y = x.new_zeros(x.shape)
    affine(rows, scale, out=y)
    return y


def _of_rank(shape):
    return wc.Space(dims={"cols": 64}, inputs={"x": wc.tensor(shape), "scale": wc.tensor("cols")})


ranks = twins(affine_reference, {"matrix": _of_rank("3 cols"), "batched": _of_rank("2 3 cols")})
right_ranks = ranks(_any_rank)
assumes_a_matrix = ranks(_any_rank, flattens=False)


class ComplexProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale, conjugates):
        ctx.scale, ctx.conjugates = scale, conjugates
        real = affine(x.real, scale.real) - affine(x.imag, scale.imag)
        return torch.complex(real, affine(x.real, scale.imag) + affine(x.imag, scale.real))

    @staticmethod
    def backward(ctx, upstream):
        return upstream * (ctx.scale.conj() if ctx.conjugates else ctx.scale), None, None


complex_inputs = {
    "x": wc.tensor("3 cols", dtype=torch.complex64, grad=True),
    "scale": wc.tensor("cols", dtype=torch.complex64, values=wc.values.gate()),
}
rotations = twins(affine_reference, wc.Space(dims={"cols": 64}, inputs=complex_inputs))
right_complex = rotations(lambda x, scale: ComplexProduct.apply(x, scale, True))
forgets_conjugate = rotations(lambda x, scale: ComplexProduct.apply(x, scale, False))

lookups = twins(
    lambda x, scale, picked, keep: x[picked] * scale * keep,
    affine_space(
        dims={"rows": 16, "cols": wc.dim(4, fixed=True)},
        more={
            "picked": wc.tensor("5", values=wc.values.indices("rows")),
            "keep": wc.tensor("cols", values=wc.values.mask()),
        },
    ),
)
right_lookup = lookups(lambda x, scale, picked, keep: affine(x[picked], scale * keep))
narrows_indices = lookups(lambda x, scale, picked, keep: affine(x[picked % 256], scale * keep))


def _lower_half_only(x, scale):
    return affine(x.tril(), scale)


def _squares(transform):
    inputs = {"x": wc.tensor("side side", transform=transform), "scale": wc.tensor("side")}
    return wc.Space(dims={"side": wc.dim(8, max=16)}, inputs=inputs)


given_triangles = twins(affine_reference, _squares(torch.tril))(_lower_half_only)
given_wider_bands = twins(affine_reference, _squares(lambda x, side: x.tril(side // 8)))(_lower_half_only)

# As the references of Mamba and FLA do.
casting = twins(lambda x, scale: (x.float() * scale.float()).to(x.dtype), affine_space(dtypes=["bfloat16"]))
right_casts = casting(lambda x, scale: affine(x.float(), scale.float()).to(x.dtype))


def _narrows(x, scale):
    return affine(x.float(), scale.float()).to(x.dtype)


narrows_float64 = twins(affine_reference, affine_space())(_narrows)
waives_float64 = twins(affine_reference, affine_space(), waive={"other-dtypes": "by design"})(_narrows)
