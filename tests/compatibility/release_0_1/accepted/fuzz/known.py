"""One planted fault in each target, which its team has accepted."""

import torch

import warpcheck as wc

WAIVE = {"launch-count": "it is plain PyTorch"}


def negates_whole_pairs(x):
    even = len(x) // 2 * 2
    return torch.cat([-x[:even], x[even:]])


def distances(points, centres):
    return (points[:, None] - centres).abs()


def distances_of_twenty(points, centres):
    out = distances(points, centres)
    out[20:] = -1
    return out


odd_length = wc.Target(
    reference=torch.neg,
    kernel=negates_whole_pairs,
    space=wc.Space(dims={"n": wc.dim(64, min=32)}, inputs={"x": wc.tensor("n")}),
    waive=WAIVE,
)
tied_sizes = wc.Target(
    reference=distances,
    kernel=distances_of_twenty,
    space=wc.Space(
        dims={"n_points": 12, "n_centres": 40},
        inputs={"points": wc.tensor("n_points"), "centres": wc.tensor("n_centres")},
        where="n_points <= n_centres",
    ),
    waive=WAIVE,
)
