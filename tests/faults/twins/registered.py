"""Operators that Python registers for CUDA, alone or beside a CPU version."""

import torch

import warpcheck as wc

library = torch.library.Library("twins", "DEF")
for name, keys in {"only": ["CUDA"], "first": ["CUDA", "CPU"], "last": ["CPU", "CUDA"]}.items():
    library.define(f"{name}(Tensor x) -> Tensor")
    for key in keys:
        library.impl(name, {"CUDA": torch.neg, "CPU": torch.zeros_like}[key], key)


def _cuda_versions(x):
    return torch.ops.twins.only(x), torch.ops.twins.first(x), torch.ops.twins.last(x)


space = wc.Space(dims={"rows": 3}, inputs={"x": wc.tensor("rows 4")})
right = wc.Target(reference=lambda x: (-x, -x, -x), kernel=_cuda_versions, space=space)
